"""``hebbkit replay``: a memory of sequences gives the pictures or rows that follow a cue."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._console import print_json, say
from hebbkit.cli._outputs import check_outputs

if TYPE_CHECKING:
    from hebbkit._engine.arrays import Array
    from hebbkit.cli._saved import Saved

Replay = Callable[[Any], "Array"]


@options.reads_tables
def replay(
    model_file: options.ModelFile,
    source: options.Data,
    *,
    output: Annotated[
        Path | None, options.output_option("A folder for pictures, or a table.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option("--steps", min=1, help="The most frames. By default, all.")
    ] = None,
    ambiguous: Annotated[
        str,
        typer.Option("--ambiguous", help="Where the cue has two sequels: raise, stop or first."),
    ] = "raise",
    jobs: options.Jobs = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Give the frames that follow a cue in a saved sequence memory.

    'fit sequence' stores a folder's pictures in the order of their names, or a table's rows. The
    cue is a picture, a folder or a table.
    """
    from hebbkit import SequenceMemory
    from hebbkit.cli import _data, _saved
    from hebbkit.tables.wrapper import counted

    saved = _saved.Saved(model_file, jobs)
    if not isinstance(memory := saved.view.model, SequenceMemory):
        raise ValueError(f"{saved.view.name} holds no sequences. Use 'hebbkit fit sequence'.")

    def frames_after(cue: Any) -> "Array":
        if not len(frames := memory.replay(cue, steps, ambiguous=ambiguous)):
            reason = "has several sequels" if len(memory.locate(cue)) > 1 else "ends its sequence"
            raise ValueError(f"No frame follows: the cue {reason}.")
        result["frames"] = len(frames)
        return frames

    result: dict[str, Any] = {"output": output}
    if _data.is_pictures(source):
        _replay_pictures(saved, frames_after, source, output, model_file)
    else:
        check_outputs([output], [model_file, source])
        frames = _replay_rows(saved, frames_after, source, layout)
        with saved.answer_writer(output, None, result if json else None) as writer:
            writer.write(frames)
    say(*saved.notes())
    if output:
        say(f"Wrote {counted(result['frames'], 'frame')} to {output}.")
    if json:
        print_json(result)


def _replay_rows(saved: "Saved", replay: Replay, source: str, layout: options.LayoutFlags) -> Any:
    import pandas as pd

    table, kinds = saved.open_table(source, layout)
    chunks = [chunk.numbered for chunk in table.chunks(saved.chunk_rows, **kinds)]
    cue = saved.inputs(table, pd.concat(chunks))
    if (model := saved.view.table) is None:
        return pd.DataFrame(replay(cue), columns=saved.view.features)
    return model.coding_.decode(replay(model.preparation_.question(cue, keep_gaps=True)[2]))


def _replay_pictures(
    saved: "Saved", replay: Replay, source: str, output: Path | None, model_file: Path
) -> None:

    from hebbkit import io
    from hebbkit.cli._cues import as_cues
    from hebbkit.cli._data import read_pictures

    if output is None or output.is_file():
        raise ValueError("Give a folder for the pictures: -o frames.")
    pictures, _ = read_pictures(source)
    model = saved.for_pictures(pictures.pixels)
    cue = as_cues(pictures, source)
    frames = model.decode(replay(model.encode(cue)))
    digits = len(str(len(frames)))
    paths = [output / f"{number + 1:0{digits}}.png" for number in range(len(frames))]
    check_outputs(paths if output.is_dir() else [], [model_file, source])
    output.mkdir(parents=True, exist_ok=True)
    for pixels, path in zip(frames, paths, strict=True):
        io.write_picture(pixels, path)
