"""``hebbkit fit``: from a table or pictures to a model file and a report."""

import functools
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli import segments
from hebbkit.cli._cluster import connected
from hebbkit.cli._console import on_rows_in, print_fields, print_json, say
from hebbkit.cli._outputs import check_outputs
from hebbkit.cli._settings import parse_settings
from hebbkit.cli.report import Show, shown_columns, write_model_report


@options.reads_tables
def fit(
    name: options.ModelName,
    source: options.Data,
    *,
    target: options.Target = None,
    task: options.Task = None,
    settings: options.Settings = None,
    output: Annotated[Path | None, options.output_option("Save the model here.")] = None,
    report: options.ReportFile = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each row's cluster or unit here.")
    ] = None,
    show: Show = None,
    columns: options.Columns = None,
    drop: options.Drop = None,
    scale: options.Scale = None,
    no_scale: options.NoScale = False,
    weight: options.Weight = None,
    clusters: options.Clusters = None,
    clustering: options.Clustering = None,
    stability: options.Stability = False,
    max_rows: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Learn from a random sample. For FCS files, 250,000 by default.",
        ),
    ] = None,
    sparse: options.Sparse = False,
    zero_based: options.ZeroBased = False,
    chunk_rows: options.ChunkRows = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save each epoch here, and resume from it.")
    ] = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    device: options.Device = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Train a model on a table or a folder of pictures.

    With --target, text means classes. So do two whole numbers, or up to 30 with three rows each on
    average. Other numbers mean regression. The labels of pictures are the names of their
    subfolders, which --task unsupervised ignores. A column that the model does not use is never
    refused: if it is dirty, it is read as text.

    The score is the accuracy or R2 of a copy that is trained in the same way, without a stratified
    quarter of the rows (at most 25,000). A filter with n_taps is tested on the last quarter. With
    under 12 rows, or hardly a repeated label, the score is on the training rows and says so. With
    several targets, a row is right if all its labels are.

    --set takes a number (n_clusters=3), a word (rule=oja), true, false or none, a tuple
    (shape=10x12, hidden=64,32 or hidden=64), nested lists ('init=[[0, 1], [1, 0]]'), or a named
    number of a Hebbian rule (rule__alpha=0.1). --scale takes patterns too: 'CD*=arcsinh:5'.

    --labels covers all rows in their order, even with --max-rows, and writes their identifiers too.
    --stability makes ten refits. som-outlier prints the share of odd rows, and -s
    contamination=0.05 moves its threshold.

    With --chunk-rows or --scheduler, the table is read once into temporary files, and dealt out at
    random among them for a learner that shuffles. Scales, medians, held-out rows and the report
    come from up to 100,000 rows from all over it, and categories and labels from all rows. Models
    that keep every row, filters with n_taps and pictures are refused. Standard input, workbooks and
    arrays are still read whole. On a cluster the coded rows stay in the workers' memory, and the
    work goes on if one is lost. Nothing connects without --scheduler.

    Chunks need no Dask, but they need disk: up to five times the rows' size in memory, in the
    folder that TMPDIR names. A cluster's workers need hebbkit[dask], but no access to your files.

    --checkpoint is for models that learn in epochs, and a resumed fit ends with the identical
    model. One from other settings or data is refused. It lacks the table's coding, so give
    'predict' the file from -o.

    --sparse saves a bare model, and refuses flags that need a table, such as --report and --drop.
    Give it to 'predict' too, and likewise --zero-based, which scikit-learn's files need.

    Some models keep rows of your data, as memories and knn always do. The command tells you when a
    model file or a report holds any.
    """
    check_outputs([output, report, labels, checkpoint], [source])
    values = parse_settings(settings) | segments.cluster_settings(clusters, clustering)
    for_tables: dict[str, Any] = {}
    for_tables |= {"report": report, "show": show, "columns": columns, "drop": drop, "scale": scale}
    for_tables |= {"weight": weight, "stability": stability or None, "max_rows": max_rows}
    for_tables |= {"chunk_rows": chunk_rows, "checkpoint": checkpoint, "scheduler": scheduler}
    options.check_sparse(sparse, zero_based, for_tables | layout)
    files = {"output": output, "report": report, "labels": labels}

    import hebbkit
    from hebbkit._view import ModelView
    from hebbkit.cli import _choice, _data, _labelling, _sparse, _summary, _training

    task = _choice.read_task(task)
    use_labels = _choice.needs_targets(name) and task != _choice.UNSUPERVISED
    if target and task == _choice.UNSUPERVISED:
        raise ValueError("--task unsupervised takes no --target. Use --drop to leave a column out.")
    configure = functools.partial(
        _choice.configure,
        settings=values,
        device=device,
        random_state=seed,
        n_jobs=jobs,
        verbose=sys.stderr.isatty(),
    )
    if sparse:
        found = _sparse.fit(
            name, source, target, task, configure, files, seed=seed, zero_based=zero_based
        )
        _print(*found, files, json=json)
        return
    in_chunks = chunk_rows is not None or scheduler is not None
    if in_chunks and max_rows:
        raise ValueError("--chunk-rows and --scheduler learn from all rows, so drop --max-rows.")
    with connected(scheduler) as client:
        data = _data.read_examples(
            source,
            layout,
            target,
            columns,
            drop,
            use_labels=use_labels,
            in_chunks=in_chunks,
            chunk_rows=chunk_rows,
            max_rows=max_rows,
            seed=seed,
        )
        targets = data.labelled().targets
        inner, task, choice = _choice.choose(name, targets, task, is_pictures=data.is_pictures)
        configure(inner)
        _training.check_suited(inner, in_blocks=in_chunks, checkpoint=checkpoint)
        if labels:
            _labelling.check_suited(inner, labels, is_pictures=data.is_pictures)
        if stability:
            segments.require_clusters(inner)
        shown = shown_columns(show, data.X, inner, report)
        resuming = [f"Went on from {checkpoint}."] if checkpoint and checkpoint.exists() else []
        model = _choice.wrap(data, inner, scale, weight, no_scale=no_scale)
        began = time.perf_counter()
        model.fit_by(functools.partial(_training.train, client, checkpoint), data.all_rows, data.y)
        seconds = time.perf_counter() - began
        train = functools.partial(_training.train, client, None)
        view = ModelView(model)
        scores, scoring_notes = _summary.scores_of(view, train, data, task, seed)
    if inner.get_params().get("verbose"):
        # The bar is for this terminal, not for whoever loads the file.
        inner.verbose = view.model.verbose = False
    written = []
    if output:
        hebbkit.save(model, output)
        written.append(f"Wrote {output}.")
    if (output or checkpoint) and _summary.holds_rows(view, data):
        written += [on_rows_in(path) for path in (output, checkpoint) if path]
    if labels:
        written.append(f"Wrote {_labelling.write_labels(labels, model, data):,} rows to {labels}.")
    if report:
        title = f"{view.name} on {Path(source).name if source != '-' else 'a table'}"
        written += write_model_report(
            report,
            model,
            data.X,
            data.y if data.is_pictures else None,
            title=title,
            read=data.notes,
            scores=scores,
            is_training=True,
            show=shown,
            n_rows=data.n_in_file or data.n_rows,
        )
    if not (output or report or labels):
        written.append("Nothing was saved. Add -o model.hebb or --report report.html.")
    # Nothing is said until all is well, so that a mistake is the only line.
    notes = [*data.notes, *model.notes_, choice, *resuming, *scoring_notes]
    say(*notes, *written)
    result = {"model": view.name, "rows": _summary.count_learned(model, data)}
    result |= _summary.findings(scores)
    if stability:
        result["stability"] = segments.stabilities(view, data.X).tolist()
    details = {"task": task, "scores": scores, "seconds": seconds, "notes": notes}
    _print(result, details, files, json=json)


def _print(
    result: dict[str, Any], details: dict[str, Any], files: dict[str, Path | None], *, json: bool
) -> None:
    if json:
        print_json(result | details | files)
    else:
        print_fields(result | details["scores"])
