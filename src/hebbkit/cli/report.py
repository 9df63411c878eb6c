"""``hebbkit report``: one HTML page on a saved model, and how any command writes one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._console import on_rows_in, print_json, progress, say
from hebbkit.cli._outputs import check_outputs

if TYPE_CHECKING:
    import pandas as pd

    from hebbkit._core.model import Model
    from hebbkit.report import Report

Show = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAMES", help="Also list these columns in a map's report, such as an identifier."
    ),
]


@options.reads_tables
def report(
    model_file: options.ModelFile,
    source: Annotated[
        str | None, typer.Argument(metavar="DATA", help="A table or pictures to show it on.")
    ] = None,
    *,
    output: Annotated[
        Path | None, options.output_option("The page. By default, named after the model file.")
    ] = None,
    target: Annotated[
        str | None, typer.Option("--target", "-t", metavar="NAME", help="A column of true answers.")
    ] = None,
    show: Show = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Write an HTML report on a saved model."""
    output = output or model_file.parent / f"{model_file.stem}.html"
    check_outputs([output], [model_file, source])

    from hebbkit.cli import _data
    from hebbkit.cli._saved import Saved
    from hebbkit.tables import columns

    saved = Saved(model_file)
    model, X, y, frame = saved.view.given, None, None, None
    notes: list[str] = []
    if source is not None and _data.is_pictures(source):
        pictures, note = _data.read_pictures(source)
        X, y, notes = pictures.pixels, pictures.labels, [note]
        model = saved.for_pictures(X)
    elif source is not None:
        table, kinds = saved.open_table(source, layout)
        frame, notes = _data.read_frame(table, **kinds)
        X = saved.inputs(table, frame)
        notes += saved.notes()
    if target:
        if frame is None:
            raise ValueError("--target names a column, so it needs a table.")
        y = frame.iloc[:, columns.find([target], list(frame))[0]]
    shown = shown_columns(show, frame, saved.view.model, output)
    title = f"{saved.view.name} in {model_file.name}"
    written = write_model_report(output, model, X, y, show=shown, title=title, read=notes)
    say(*notes, *written)
    if json:
        print_json({"model": saved.view.name, "output": output, "notes": notes})


def shown_columns(
    show: list[str] | None, frame: Any, model: "Model[Any]", page: Path | None
) -> "pd.DataFrame | None":
    """Return the columns of a table that ``--show`` names, or None if it was not given.

    Call it before any long work, since it refuses what the page could not show. ``frame`` is None
    without a table, ``model`` is bare and need not be fitted, and ``page`` is the report's path.
    """
    if not show:
        return None
    if page is None:
        raise ValueError("--show adds columns to a report, so it needs --report.")
    if not hasattr(frame, "columns"):
        raise ValueError("--show names columns, so it needs a table.")

    from hebbkit.report.sample import require_listing
    from hebbkit.tables import columns

    require_listing(model, "--show")
    return frame[columns.spelled(show, list(frame))]


def write_model_report(
    path: Path, model: "Model[Any]", X: Any, y: Any = None, *, read: Sequence[str], **details: Any
) -> list[str]:
    """Write the page on a model, and return the sentences to print about it.

    The index of a frame ``X`` must hold the file's row numbers, as that of `read_frame` and of
    `Chunk.numbered` does. ``details`` go to `model_report`: ``show`` from `shown_columns`, and
    ``n_rows`` if X is only some of the file's rows.
    """
    import hebbkit
    from hebbkit.tables import Note, TableModel

    if isinstance(model, TableModel) and X is not None:
        # A reader's note on a column may quote one of its cells.
        unused = {*X.columns} - {*model.input_names_, *model.target_names_}
        read = [
            note for note in read if not isinstance(note, Note) or unused.isdisjoint(note.columns)
        ]
        details["row_numbers"] = X.index
    with progress("Drawing"):
        return save_page(hebbkit.report.model_report(model, X, y, read=read, **details), path)


def save_page(page: "Report", path: Path) -> list[str]:
    """Save any `Report`, and return the sentences to print: where it is, and if it holds rows."""
    page.save(path)
    if page.holds_rows:
        return [f"Wrote {path}.", on_rows_in(path)]
    return [f"Wrote {path}."]
