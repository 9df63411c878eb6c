"""Messages go to standard error and results to standard output. Users' text stays text in both."""

import contextlib
import difflib
import json
import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from hebbkit._progress import new_bar

_TICK_SECONDS = 0.1


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(*messages: str) -> None:
    """Write each message as one line on standard error."""
    for line in map(printable, messages):
        if sys.stderr.isatty():
            from tqdm import tqdm

            # This puts the line above any bar.
            tqdm.write(line, sys.stderr)
        else:
            print(line, file=sys.stderr)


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
) -> Iterator[Callable[[int], None]]:
    """Yield a function that is told how much more is done. Only a terminal shows it."""
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    with new_bar(label, total) as bar, _ticking(bar.refresh):
        # The total may be an estimate, and a bar that passes it loses its length.
        yield lambda amount: bar.update(min(amount, total - bar.n) if total else amount)


@contextlib.contextmanager
def countdown(label: str, seconds: float | None) -> Iterator[None]:
    """Show a bar that the clock fills, for work with a time limit."""
    ticks = math.ceil(seconds / _TICK_SECONDS) if seconds and 0 < seconds < math.inf else None
    with progress(label, ticks) as advance, _ticking(lambda: advance(1)):
        yield


@contextlib.contextmanager
def _ticking(action: Callable[[], object]) -> Iterator[None]:
    is_done = threading.Event()

    def tick() -> None:
        while not is_done.wait(_TICK_SECONDS):
            action()

    (thread := threading.Thread(target=tick, daemon=True)).start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
