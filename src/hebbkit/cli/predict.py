"""``hebbkit predict``: a saved model's answer beside each row of a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._console import print_json, progress, say
from hebbkit.cli._outputs import check_outputs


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
    jobs: options.Jobs = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Add a saved model's prediction to each row of a table."""
    check_outputs([output], [model_file, source])

    from hebbkit.cli import _data, _saved

    saved = _saved.Saved(model_file, jobs)
    if probabilities and not hasattr(saved.model, "predict_proba"):
        raise ValueError(f"This {saved.name} gives no probabilities.")
    notes: list[str] = []
    if _data.is_pictures(source):
        table, parts = None, _answer_pictures(saved, source, probabilities, notes)
    else:
        table, kinds = saved.open_table(source, layout)
        parts = _answer_table(saved, table, kinds, probabilities, notes)
    result: dict[str, Any] = {"rows": 0, "output": output, "notes": notes}
    with (
        _saved.answer_writer(output, table, result if json else None) as writer,
        progress("Predicting", shown=bool(output or json)),
    ):
        for added, chunk in parts:
            writer.write(added, beside=chunk)
            result["rows"] += len(added)
    say(*notes, *[f"Wrote {result['rows']:,} rows to {output}."] * bool(output))
    if json:
        print_json(result)


def _answer(model: Any, X: Any, probabilities: bool) -> Any:
    import pandas as pd

    from hebbkit.cli._saved import as_columns

    methods = ("predict",) if hasattr(model, "model_") else ("recall", "predict", "transform")
    ask = next(getattr(model, name) for name in methods if hasattr(model, name))
    added = as_columns(ask(X), getattr(model, "target_names_", []))
    if not probabilities:
        return added
    names = [f"probability_{label}" for label in model.classes_]
    return pd.concat([added, pd.DataFrame(model.predict_proba(X), columns=names)], axis=1)


def _answer_table(
    saved: Any, table: Any, kinds: dict[str, list[str]], probabilities: bool, notes: list[str]
) -> Iterator[tuple[Any, Any]]:
    import pandas as pd

    # A filter's output depends on the rows before, also across the end of a chunk.
    n_before = getattr(saved.model, "n_past_rows_", 0)
    before, clashes = None, []
    for chunk in table.chunks(saved.chunk_rows, **kinds):
        frame = chunk.frame if before is None else pd.concat([before, chunk.frame])
        added = _answer(saved.model, saved.inputs(table, frame), probabilities)
        clashes = [name for name in added if name in table.names]
        yield added.tail(len(chunk.frame)).reset_index(drop=True), chunk
        before = frame.tail(n_before) if n_before else None
    notes += [*table.notes, *saved.notes()]
    notes += [f"The table's own {name!r} stays, and the new one is numbered." for name in clashes]


def _answer_pictures(
    saved: Any, source: str, probabilities: bool, notes: list[str]
) -> Iterator[tuple[Any, None]]:
    from hebbkit.cli._data import read_pictures

    pictures, note = read_pictures(source)
    model = saved.for_pictures(pictures.pixels)
    if hasattr(saved.inner, "recall") and not model.labels_:
        raise ValueError(f"This {saved.name} answers with pictures. Use 'hebbkit recall'.")
    added = _answer(model, pictures.pixels, probabilities)
    added.insert(0, "picture", list(pictures.names))
    notes.append(note)
    yield added, None
