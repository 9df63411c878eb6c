"""A progress bar for ``verbose=True``, in a terminal or a notebook."""

from typing import Any

from hebbkit._train.callbacks import Callback, Training
from hebbkit._train.steps import Notes, Steps

_LAYOUT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} to go"


class ProgressBar(Callback):
    """Appears once a fit has taken half a second, and leaves nothing behind."""

    def start(self, training: Training[Any]) -> None:
        from tqdm.auto import tqdm

        domain, progress, _ = training.fitted
        self._bar = tqdm(
            desc=domain.owner, total=progress.horizon, bar_format=_LAYOUT, leave=False, delay=0.5
        )

    def after_slice(self, training: Training[Any], steps: Steps, notes: Notes) -> None:
        self._bar.update(training.fitted.progress.n_steps - self._bar.n)

    def end(self, training: Training[Any]) -> None:
        self._bar.close()
