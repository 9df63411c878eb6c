"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

ModelName = Annotated[str, Argument(metavar="MODEL", help="A name from 'hebbkit models'.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL_FILE", help="What 'fit' or save() wrote.")]
Data = Annotated[str, Argument(metavar="DATA", help="A table, - for standard input, or pictures.")]
TableData = Annotated[str, Argument(metavar="DATA", help="A table, or - for standard input.")]
Target = Annotated[
    list[str] | None, Option("--target", "-t", metavar="NAMES", help="The columns to predict.")
]
Task = Annotated[
    str | None,
    Option(
        metavar="KIND",
        help="classification, regression or unsupervised. By default the target's type decides.",
    ),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", "-s", metavar="NAME=VALUE", help="Set a parameter. May be repeated."),
]
Columns = Annotated[
    list[str] | None, Option(metavar="NAMES", help="Learn from these columns only: a,b,c.")
]
Drop = Annotated[list[str] | None, Option(metavar="NAMES", help="Leave these columns out.")]
Clusters = Annotated[
    str | None, Option(metavar="N|auto", help="Group a map's units into so many clusters.")
]
Clustering = Annotated[
    str | None, Option(metavar="METHOD", help="How: auto, kmeans, ward, average or graph.")
]
Stability = Annotated[
    bool, Option("--stability", help="Refit on resampled rows, to see which clusters hold.")
]
Scale = Annotated[
    list[str] | None,
    Option(
        metavar="[NAMES=]KIND",
        help="auto, standard, robust, log, arcsinh or arcsinh:COFACTOR. May be repeated.",
    ),
]
NoScale = Annotated[bool, Option("--no-scale", help="Leave a table's numbers as they are.")]
Weight = Annotated[
    list[str] | None,
    Option(metavar="NAMES=N", help="Count these together as N columns. May be repeated."),
]
Sparse = Annotated[
    bool, Option("--sparse", help="Keep the rows of a libsvm file sparse, and unscaled.")
]
ZeroBased = Annotated[
    bool, Option("--zero-based", help="With --sparse: the file counts its features from 0.")
]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Seed of the random draws.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads to use. By default, all cores.")]
Device = Annotated[
    str | None, Option(metavar="NAME", help="A PyTorch device to run on, such as cuda.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
ReportFile = Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")]
ChunkRows = Annotated[
    int | None, Option(metavar="N", min=1, help="Hold only about this many rows at a time.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on your Dask cluster, at tcp://HOST:PORT.")
]

#: What the user said of a file's layout, as keywords of `hebbkit.io.Layout`.
LayoutFlags = dict[str, Any]
_LAYOUT = {
    "sep": Annotated[
        str | None, Option(metavar="CHAR", help="The separator: a character, tab or space.")
    ],
    "decimal": Annotated[str | None, Option(metavar="CHAR", help="The decimal mark.")],
    "header": Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row holds names.")
    ],
    "skip": Annotated[int | None, Option(metavar="N", help="Lines to skip at the top.")],
    "sheet": Annotated[str | None, Option(metavar="NAME", help="A sheet's name, or place from 1.")],
    "encoding": Annotated[str | None, Option(metavar="NAME", help="Of text, if not UTF-8.")],
    "missing": Annotated[
        list[str] | None, Option(metavar="CELL", help="A cell that is a gap. May be repeated.")
    ],
    "text": Annotated[
        list[str] | None, Option(metavar="NAMES", help="Read these columns as text.")
    ],
}


def output_option(text: str) -> Any:
    """Return ``-o`` with a command's own help."""
    return Option("--output", "-o", metavar="PATH", help=text)


def check_sparse(sparse: bool, zero_based: bool, table_flags: dict[str, Any]) -> None:
    """Refuse ``--zero-based`` without ``--sparse``, and with it any flag that needs a table."""
    if zero_based and not sparse:
        raise ValueError("--zero-based needs --sparse.")
    if sparse and (given := [name for name, value in table_flags.items() if value is not None]):
        raise ValueError(f"--{given[0].replace('_', '-')} does not go with --sparse.")


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the layout flags, which reach it together as its keyword ``layout``."""

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        flags = {name: given.pop(name) for name in _LAYOUT}
        command(**given, layout=flags)

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "layout"]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _LAYOUT.items()
    ]
    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_flags
