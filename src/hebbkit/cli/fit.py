"""``hebbkit fit``: from a table or pictures to a model file and a report."""

import functools
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._cluster import connected
from hebbkit.cli._console import print_fields, print_json, say
from hebbkit.cli._outputs import check_outputs
from hebbkit.cli._settings import parse_settings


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
    columns: options.Columns = None,
    drop: options.Drop = None,
    scale: Annotated[bool, typer.Option(help="Whether to scale a table's numbers.")] = True,
    chunk_rows: options.ChunkRows = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save each epoch here, and resume from it.")
    ] = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Train a model on a table or a folder of pictures."""
    check_outputs([output, report, checkpoint], [source])
    values = parse_settings(settings)

    import hebbkit
    from hebbkit.cli import _choice, _data, _training

    task = _choice.read_task(task)
    use_labels = _choice.needs_targets(name) and task != _choice.UNSUPERVISED
    if target and task == _choice.UNSUPERVISED:
        raise ValueError("--task unsupervised takes no --target. Use --drop to leave a column out.")
    in_chunks = chunk_rows is not None or scheduler is not None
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
        )
        inner, task, choice = _choice.choose(
            name, data.targets, task, is_pictures=data.inputs is None
        )
        _choice.configure(
            inner, values, random_state=seed, n_jobs=jobs, verbose=sys.stderr.isatty()
        )
        _training.check_suited(inner, in_blocks=in_chunks, checkpoint=checkpoint)
        resuming = [f"Went on from {checkpoint}."] if checkpoint and checkpoint.exists() else []
        model, began = data.wrap(inner, scale=scale), time.perf_counter()
        train = functools.partial(_training.train, client, checkpoint)
        model.fit_by(train, data.blocks if in_chunks else data.X, data.y)
        seconds = time.perf_counter() - began
    scores, scoring_notes = _score(model, data, task, seed)
    # Nothing is said until all is well, so that a mistake is the only line.
    model.notes_ = [*(note for note in data.notes if note.startswith("Left out")), *model.notes_]
    read = [note for note in data.notes if note not in model.notes_]
    notes = [*read, *model.notes_, choice, *resuming, *scoring_notes]
    if output:
        hebbkit.save(model, output)
    if report:
        labels = data.y if data.inputs is None else None
        title = f"{type(inner).__name__} on {Path(source).name if source != '-' else 'a table'}"
        page = hebbkit.report.model_report(
            model, data.X, labels, title=title, read=read, scores=scores, is_training=True
        )
        page.save(report)
    say(*notes, *(f"Wrote {path}." for path in (output, report) if path))
    if not (output or report):
        say("Nothing was saved. Add -o model.hebb or --report report.html.")
    result = {"model": type(inner).__name__, "rows": data.n_rows}
    if json:
        files = {"output": output, "report": report}
        details = {"task": task, "scores": scores, "seconds": seconds, "notes": notes}
        print_json(result | details | files)
    else:
        print_fields(result | scores)


def _score(
    model: Any, data: Any, task: str | None, seed: int
) -> tuple[dict[str, float], list[str]]:
    """Return a fitted model's scores, and sentences on how they were got."""
    from hebbkit.cli import _summary

    notes = []
    if task is None or not hasattr(model.model, "predict"):
        scores = _summary.unsupervised_scores(model, data)
        if scores.get(_summary.STABLE, 1) < 1:
            notes.append(
                "This memory does not hold all of its patterns. modern-hopfield holds more."
            )
    elif _summary.can_split(data, task):
        scores, note = _summary.held_out_scores(model, data, task, seed)
        notes.append(note)
    else:
        scores = _summary.training_scores(model, data, task)
        notes.append("Scored on the training rows, as there are too few to hold some out.")
    if getattr(model.model, "verbose", False):
        # The bar is for this terminal, not for whoever loads the file.
        model.model.verbose = model.model_.verbose = False
    return scores, notes
