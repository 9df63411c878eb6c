"""``hebbkit sample``: small data sets to try the commands on."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._console import print_json, print_table, say, suggest
from hebbkit.cli._outputs import check_outputs

# What each holds, and the name of its target.
_SAMPLES = {
    "iris": ("150 flowers of 3 species", "species"),
    "wine": ("178 wines of 3 cultivars", "cultivar"),
    "breast-cancer": ("569 tumours, benign or malignant", "diagnosis"),
    "digits": ("1,797 handwritten digits of 8 x 8 pixels", "digit"),
    "diabetes": ("442 patients, and how far their disease went in a year", "progression"),
    "and": ("the truth table, in -1 and 1", "y"),
    "or": ("the truth table, in -1 and 1", "y"),
    "xor": ("the truth table, in -1 and 1", "y"),
    "pictures": ("a folder of 8 letters of 48 x 48 pixels", ""),
    "damaged": ("the first of those pictures, with a fifth of its pixels flipped", ""),
}
_GATES = {"and": [1, -1, -1, -1], "or": [1, 1, 1, -1], "xor": [-1, 1, 1, -1]}
_LETTERS, _SIDE = "ABEHKSTX", 48


def sample(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Leave it out to see the list.")
    ] = None,
    *,
    output: Annotated[
        Path | None, options.output_option("Where to write it. By default, CSV is printed.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Write a small data set to try things on."""
    header = ("name", "holds", "target")
    listing = {
        key: dict(zip(header, (key, *about), strict=True)) for key, about in _SAMPLES.items()
    }
    if name is None and json:
        print_json(list(listing.values()))
    elif name is None:
        print_table(header, (entry.values() for entry in listing.values()))
    elif (key := name.lower().replace("_", "-")) not in _SAMPLES:
        raise ValueError(f"There is no sample {name!r}. {suggest(name, _SAMPLES)}")
    elif output is None and (json or not _SAMPLES[key][1]):
        raise ValueError("Say where the sample goes, with -o.")
    else:
        _write(key, output)
        holds, target = _SAMPLES[key]
        if output:
            say(f"Wrote {output}: {holds}." + (f" The target is {target!r}." if target else ""))
        if json:
            print_json(listing[key] | {"output": output})


def _write(name: str, output: Path | None) -> None:
    import numpy as np

    from hebbkit import io

    if name == "pictures" and output:
        output.mkdir(parents=True, exist_ok=True)
        for letter in _LETTERS:
            io.write_picture(_draw(letter), output / f"{letter}.png")
        return
    check_outputs([output], [])
    if name == "damaged" and output:
        is_flipped = np.random.default_rng(0).random((_SIDE, _SIDE)) < 0.2
        pixels = _draw(_LETTERS[0])
        io.write_picture(np.where(is_flipped, 255 - pixels, pixels), output)
        return
    with io.table_writer(output) as writer:
        writer.write(_table(name))


def _draw(letter: str) -> Any:
    import numpy as np
    from PIL import Image, ImageDraw

    picture = Image.new("L", (_SIDE, _SIDE), 255)
    middle = (_SIDE / 2, _SIDE / 2)
    ImageDraw.Draw(picture).text(middle, letter, 0, anchor="mm", font_size=_SIDE, stroke_width=1)
    return np.where(np.asarray(picture) > 127, 255, 0).astype(np.uint8)


def _table(name: str) -> Any:
    import pandas as pd

    if name in _GATES:
        return pd.DataFrame({"x1": [1, 1, -1, -1], "x2": [1, -1, 1, -1], "y": _GATES[name]})
    from sklearn import datasets

    units = {"scaled": False} if name == "diabetes" else {}
    bunch = getattr(datasets, f"load_{name.replace('-', '_')}")(as_frame=True, **units)
    target = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    table = bunch.data.astype(int) if name == "digits" else bunch.data
    return table.assign(**{_SAMPLES[name][1]: target})
