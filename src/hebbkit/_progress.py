"""Progress bars, in a terminal or a notebook."""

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
