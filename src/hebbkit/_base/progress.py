"""A progress bar for ``verbose=True``, in a terminal or a notebook."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that is told how many of the ``total`` steps are done."""
    from tqdm.auto import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} to go"
    with tqdm(desc=label, total=total, bar_format=layout, leave=False, delay=0.5) as bar:
        yield lambda done: bar.update(done - bar.n)
