"""Progress bars, in a terminal or a notebook."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} to go"
_CLOCK = "{desc} {elapsed}"


def new_bar(label: str, total: int | None, delay: float = 0) -> "tqdm":
    """Return a bar that vanishes when it is closed. Without a total it shows only the time."""
    from tqdm.auto import tqdm

    layout = _BAR if total else _CLOCK
    return tqdm(desc=label, total=total, bar_format=layout, leave=False, delay=delay)


@contextlib.contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that is told how many of the ``total`` steps are done."""
    with new_bar(label, total, delay=0.5) as bar:
        yield lambda done: bar.update(done - bar.n)
