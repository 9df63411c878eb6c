"""``hebbkit report``: one HTML page on a saved model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._console import print_json, progress, say
from hebbkit.cli._outputs import check_outputs


@options.reads_tables
def report(
    model_file: options.ModelFile,
    source: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A table or pictures to show it on.")
    ] = None,
    *,
    output: Annotated[
        Path | None, options.output_option("The page. By default, named after the model file.")
    ] = None,
    target: Annotated[
        str | None, typer.Option("--target", "-t", metavar="NAME", help="A column of true answers.")
    ] = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Write an HTML report on a saved model."""
    output = output or model_file.parent / f"{model_file.stem}.html"
    check_outputs([output], [model_file, source])
    if target and source is None:
        raise ValueError("--target names a column, so it needs a table.")

    import hebbkit
    from hebbkit.cli._saved import Saved

    saved = Saved(model_file)
    model, X, y, notes = _read(saved, source, target, layout)
    with progress("Drawing"):
        title = f"{saved.name} in {model_file.name}"
        hebbkit.report.model_report(model, X, y, title=title, read=notes).save(output)
    say(*notes, f"Wrote {output}.")
    if json:
        print_json({"model": saved.name, "output": output, "notes": notes})


def _read(
    saved: Any, source: str | None, target: str | None, layout: options.LayoutFlags
) -> tuple[Any, Any, Any, list[str]]:
    from hebbkit.cli import _data
    from hebbkit.tables import columns

    if source is None:
        return saved.model, None, None, []
    if _data.is_pictures(source):
        pictures, note = _data.read_pictures(source)
        return saved.for_pictures(pictures.pixels), pictures.pixels, pictures.labels, [note]
    table, kinds = saved.open_table(source, layout)
    frame, notes = _data.read_frame(table, **kinds)
    y = frame.iloc[:, columns.find([target], list(frame))[0]] if target else None
    X = saved.inputs(table, frame)
    return saved.model, X, y, [*notes, *saved.notes()]
