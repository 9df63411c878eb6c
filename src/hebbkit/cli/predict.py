"""``hebbkit predict``: a saved model's answer beside each row of a table."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._cluster import connected, in_order
from hebbkit.cli._console import print_json, say
from hebbkit.cli._outputs import check_outputs

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

    from hebbkit._core.model import Model
    from hebbkit._engine.arrays import Array
    from hebbkit.cli._saved import Saved
    from hebbkit.io import Chunk, TableFile

    Answer = Callable[[Model[Any], Any], pd.DataFrame]


@options.reads_tables
def predict(
    model_file: options.ModelFile,
    source: options.Data,
    *,
    output: Annotated[
        Path | None, options.output_option("A table to write. By default, CSV is printed.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    add: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES", help="Add a map's unit, position, distance, outlier or reason."
        ),
    ] = None,
    sparse: options.Sparse = False,
    zero_based: options.ZeroBased = False,
    chunk_rows: options.ChunkRows = None,
    scheduler: options.Scheduler = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Add a saved model's prediction to each row of a table.

    The prediction is a class, number, cluster or unit. The model's columns are found by name, in
    any order or case.

    The new column is 'prediction', or 'prediction_2' if the table has one. From som-outlier it is
    -1 for an outlier, and else 1. Several targets or outputs give prediction_NAME, or prediction_1
    and so on. --probabilities gives probability_CLASS.

    In --add, unit counts along the map's rows. position gives position_row and position_column, a
    smooth place beside the unit. distance is to the nearest prototype, in scaled units.

    A file without a header is matched by position. It may have all the training columns, all but
    the targets, or only those in use. A category that training did not meet counts as none of the
    known ones, and is named on standard error. A model that was saved from Python without a wrapper
    gets the numbers as they are, by name if it was fitted on a dataframe.

    The table is read a chunk at a time. -o takes .csv, .tsv, .parquet or .xlsx, and text keeps the
    input's byte-order mark. With --sparse, only each row's label is written beside the answers,
    features beyond those of training are left out, and --add reason is refused.
    """
    check_outputs([output], [model_file, source])
    options.check_sparse(
        sparse, zero_based, {"chunk_rows": chunk_rows, "scheduler": scheduler} | layout
    )

    from hebbkit.cli import _additions, _data, _saved, _sparse
    from hebbkit.tables.wrapper import has_method

    saved = _saved.Saved(model_file, jobs, device)
    if probabilities and not has_method(saved.view.given, "predict_proba"):
        raise ValueError(f"This {saved.view.name} gives no probabilities.")
    extras = _additions.read_additions(add, saved.view)
    answer = functools.partial(_answer, probabilities=probabilities, extras=extras)
    notes: list[str] = []
    result: dict[str, Any] = {"rows": 0, "output": output, "notes": notes}
    with contextlib.ExitStack() as stack:
        if sparse:
            table, parts = None, _sparse.answer_rows(saved, source, answer, zero_based=zero_based)
        elif _data.is_pictures(source):
            _data.refuse_pictures_in_chunks(is_asked=bool(chunk_rows or scheduler is not None))
            table, parts = None, _answer_pictures(saved, source, answer, notes)
        else:
            table, kinds = saved.open_table(source, layout)
            client = stack.enter_context(connected(scheduler))
            size, shown = chunk_rows or saved.chunk_rows, bool(output or json)
            chunks = _data.chunks("Predicting", table, size, kinds, shown=shown)
            stack.enter_context(contextlib.closing(chunks))
            parts = _answer_table(saved, table, chunks, client, answer, notes)
        writer = stack.enter_context(saved.answer_writer(output, table, result if json else None))
        for added, chunk in parts:
            writer.write(added, beside=chunk)
            result["rows"] += len(added)
    say(*notes)
    if output:
        say(f"Wrote {result['rows']:,} rows to {output}.")
    if json:
        print_json(result)


def _answer(model: "Model[Any]", X: Any, probabilities: bool, extras: list[str]) -> "pd.DataFrame":
    import pandas as pd

    from hebbkit._view import ModelView
    from hebbkit.cli._additions import additions
    from hebbkit.cli._saved import as_columns

    view = ModelView(model)
    answers = view.answer(X)
    if view.traits.weights == "filters" and answers.ndim > 2:
        answers = answers.reshape(len(answers), -1)
    if len(view.classes) and answers.ndim == 1:
        answers = answers.astype(_as_written(model.classes_).dtype)
    parts = [as_columns(answers, view.targets)]
    if probabilities:
        names = [f"probability_{label}" for label in _as_written(model.classes_)]
        parts.append(pd.DataFrame(model.predict_proba(X), columns=names))
    if extras:
        parts.append(additions(view, X, extras))
    return pd.concat(parts, axis=1)


def _as_written(labels: "Array") -> "Array":
    """Return whole labels as integers, though a column of them with gaps is read as floats."""
    is_whole = labels.dtype.kind == "f" and (labels % 1 == 0).all() and abs(labels).max() < 2**63
    return labels.astype(int) if is_whole else labels


def _questions(
    saved: "Saved", table: "TableFile", chunks: Iterator["Chunk"]
) -> Iterator[tuple[Any, "Chunk"]]:
    import pandas as pd

    # A filter's output depends on the rows before, also across the end of a chunk.
    before, n_before = None, saved.view.table.n_past_rows_ if saved.view.table else 0
    for chunk in chunks:
        frame = chunk.numbered if before is None else pd.concat([before, chunk.numbered])
        yield saved.inputs(table, frame), chunk
        before = frame.tail(n_before) if n_before else None


def _answer_table(
    saved: "Saved",
    table: "TableFile",
    chunks: Iterator["Chunk"],
    client: "Client | None",
    answer: "Answer",
    notes: list[str],
) -> Iterator[tuple["pd.DataFrame", "Chunk | None"]]:
    clashes = []
    questions = _questions(saved, table, chunks)
    for added, chunk in in_order(client, answer, saved.view.given, questions):
        clashes = [name for name in added if name in table.names]
        yield added.tail(len(chunk)).reset_index(drop=True), saved.passed_on(table, chunk)
    notes += [*table.notes, *saved.notes()]
    notes += [f"The table's own {name!r} stays, and the new one is numbered." for name in clashes]


def _answer_pictures(
    saved: "Saved", source: str, answer: "Answer", notes: list[str]
) -> Iterator[tuple["pd.DataFrame", "Chunk | None"]]:
    from hebbkit.cli._data import read_pictures

    pictures, note = read_pictures(source)
    model = saved.for_pictures(pictures.pixels)
    if saved.view.is_memory and not model.labels_:
        raise ValueError(f"This {saved.view.name} answers with pictures. Use 'hebbkit recall'.")
    added = answer(model, pictures.pixels)
    added.insert(0, "picture", list(pictures.names))
    notes.append(note)
    yield added, None
