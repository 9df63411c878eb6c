"""Messages go to standard error and results to standard output. Users' text stays text in both."""

import contextlib
import difflib
import json
import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

_TICK_SECONDS = 0.1


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(*messages: str) -> None:
    """Write each message as one line on standard error."""
    for message in messages:
        print(printable(message), file=sys.stderr)


def on_rows_in(path: object) -> str:
    """Return the warning for a file from which rows of the user's data can be read."""
    return f"{path} contains rows of the data. Share it as you would those."


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence with the nearest of the known words, or else with all of them."""
    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, 1)
    close = close or [name for name in known if len(word) > 2 and word.lower() in name]
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."


def short(value: Any) -> str:
    """Word a value for people: a fraction has four digits, and a missing one is a dash."""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 1e15
        return "-" if math.isnan(value) else f"{value:.0f}" if is_whole else f"{value:.4g}"
    return ", ".join(map(short, value)) if isinstance(value, list) else str(value)


def print_fields(fields: Mapping[str, Any]) -> None:
    """Print one ``name: value`` a line."""
    for name, value in fields.items():
        print(printable(f"{name}: {short(value)}"))


def print_table(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Print a table, which wraps only on a terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(printable(name), overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(printable(short(cell)) for cell in row))
    width = None if sys.stdout.isatty() else 10_000
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as drawn:
        console.print(table)
    print(*map(str.rstrip, drawn.get().splitlines()), sep="\n")


def print_json(value: Any) -> None:
    """Print strict JSON, in which NaN and infinity are null."""
    print(json.dumps(_plain(value), allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


@contextlib.contextmanager
def progress(
    label: str, total: int | None = None, *, shown: bool = True
) -> Iterator[Callable[[int], Any]]:
    """Yield a function that is told how much more is done. Only a terminal shows it."""
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich import progress as bars
    from rich.console import Console

    figure = bars.TimeRemainingColumn() if total else bars.TimeElapsedColumn()
    with bars.Progress(
        bars.TextColumn(label),
        bars.BarColumn(),
        figure,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)


@contextlib.contextmanager
def countdown(label: str, seconds: float | None) -> Iterator[None]:
    """Show a bar that the clock fills, for work with a time limit."""
    is_done = threading.Event()
    ticks = math.ceil(seconds / _TICK_SECONDS) if seconds and 0 < seconds < math.inf else None
    with progress(label, ticks) as advance:

        def tick() -> None:
            while not is_done.wait(_TICK_SECONDS):
                advance(1)

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            is_done.set()
