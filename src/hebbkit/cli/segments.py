"""``hebbkit profile`` and ``hebbkit recluster``: what a model's segments are, and other ones."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._console import print_fields, print_json, print_table, progress, say, short
from hebbkit.cli._outputs import check_outputs
from hebbkit.cli._settings import parse_value

if TYPE_CHECKING:
    import pandas as pd

    from hebbkit._core.model import Model
    from hebbkit._engine.arrays import Array
    from hebbkit._view import ModelView


@options.reads_tables
def profile(
    model_file: options.ModelFile,
    source: options.TableData,
    *,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Describe each value of this column apart.")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Lines for each segment: 5 on screen, else all."),
    ] = None,
    stability: options.Stability = False,
    max_rows: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Describe a random sample of the rows.")
    ] = None,
    output: Annotated[Path | None, options.output_option("A table to write.")] = None,
    jobs: options.Jobs = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Describe a saved model's clusters, units or classes on a table.

    It prints the columns that set each segment apart most. A contrast runs from -1, where the
    segment's values lie below all others, to 1, where they lie above. --stability adds how well the
    segment survives resampling, from 0 to 1.

    The table is held in memory, so give --max-rows for a large one. -o and --json give all lines.
    """
    check_outputs([output], [model_file, source])

    from hebbkit import io, tables
    from hebbkit.cli import _data
    from hebbkit.cli._saved import Saved

    saved = Saved(model_file, jobs)
    table, kinds = saved.open_table(source, layout)
    if max_rows:
        frame, total = table.sample(max_rows, 0, **kinds)
        notes = [*table.notes, f"Described {len(frame):,} of the {total:,} rows."]
    else:
        frame, notes = _data.read_frame(table, **kinds)
    groups = None if by is None else frame.iloc[:, tables.columns.find([by], table.names)[0]]
    X = saved.inputs(table, frame)
    lines = tables.profile(saved.view.given, X, groups)
    if stability:
        by_segment = dict(enumerate(stabilities(saved.view, X)))
        lines.insert(lines.columns.get_loc("column"), "stability", lines["segment"].map(by_segment))
    if most := top or (None if output or json else 5):
        keys = ["segment"] if by is None else ["group", "segment"]
        lines = lines.groupby(keys, dropna=False).head(most)
    notes += saved.notes()
    if output:
        with io.table_writer(output, table, byte_order_mark=table.has_byte_order_mark) as writer:
            writer.write(lines)
    say(*notes, *([f"Wrote {output}."] if output else []))
    if json:
        print_json({"profile": lines.to_dict("records"), "output": output, "notes": notes})
    elif not output:
        _print_profile(lines)


def _print_profile(lines: "pd.DataFrame") -> None:
    """Print the lines with shares as percentages, and what a segment's lines share only once."""
    import pandas as pd

    is_category = lines["category"].notna()
    heads = lines.iloc[:, : lines.columns.get_loc("column")]
    shown = heads.assign(share=heads["share"].map(_percent)).astype(object)
    shown[heads.duplicated()] = ""
    shown["column"] = [
        name if pd.isna(word) else f"{name} = {word}"
        for name, word in zip(lines["column"], lines["category"], strict=True)
    ]
    for name in ("mean", "overall_mean", "median", "overall_median"):
        figures = lines[name].map(_figure).mask(is_category, lines[name].map(_percent))
        shown[name.replace("_", " ")] = figures
    shown["contrast"] = lines["contrast"].round(2)
    print_table(list(shown), shown.itertuples(index=False))


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0 else "-"


def _figure(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else short(value)


def cluster_settings(clusters: str | None, clustering: str | None) -> dict[str, Any]:
    """Return the parameters that ``--clusters`` and ``--clustering`` set."""
    given = {"n_clusters": clusters, "clustering": clustering}
    return {name: parse_value(text) for name, text in given.items() if text is not None}


def require_clusters(model: "Model[Any]") -> None:
    """Refuse ``--stability`` for a bare model, fitted or not, that makes no clusters of units."""
    if model.get_params(deep=False).get("n_clusters") is None:
        raise ValueError("--stability needs a map with clusters, as from 'fit som --clusters'.")


def stabilities(view: "ModelView", X: Any) -> "Array":
    """Return each cluster's mean Jaccard index over refits on resampled rows."""
    require_clusters(view.model)
    with progress("Resampling"):
        return view.model.cluster_stability(view.named(view.encode(X)))


def recluster(
    model_file: options.ModelFile,
    *,
    clusters: options.Clusters = None,
    clustering: options.Clustering = None,
    output: Annotated[Path | None, options.output_option("Save the new model here.")] = None,
    json: options.Json = False,
) -> None:
    """Group a saved map's units again, without data or training.

    With --clusters auto, it prints the score of each number of clusters.
    """
    check_outputs([output], [model_file])

    import numpy as np

    import hebbkit
    from hebbkit._view import ModelView
    from hebbkit.cli._saved import Saved
    from hebbkit.tables.wrapper import has_method

    saved = Saved(model_file)
    saved.refuse_checkpoint()
    if not has_method(saved.view.given, "recluster"):
        raise ValueError(f"A {saved.view.name} has no clusters to make again. A plain som has.")
    settings = {"n_clusters": saved.view.model.n_clusters or "auto"}
    settings |= cluster_settings(clusters, clustering)
    view = ModelView(saved.view.given.recluster(**settings))
    model, evidence = view.model, view.model.cluster_evidence()
    result = {"clusters": model.n_clusters_, "clustering": model.clustering_}
    if view.unit_clusters is not None:
        result["rows"] = np.bincount(view.unit_clusters, model.hits_).round().astype(int).tolist()
    if output:
        hebbkit.save(view.given, output)
    say(f"Wrote {output}." if output else "Nothing was saved. Add -o model.hebb.")
    if json:
        records = [dict(zip(evidence.dtype.names, row, strict=True)) for row in evidence.tolist()]
        print_json(result | {"evidence": records, "output": output})
        return
    print_fields(result)
    if model.n_clusters == "auto":
        print()
        print_table(("clusters", "score"), evidence[["n_clusters", "score"]].tolist())
