"""Training that survives being killed."""

import operator
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from hebbkit import _data
from hebbkit._core.model import Model
from hebbkit._data.blocks import Block, MappedBlocks
from hebbkit._data.device_matrix import takes_tensors
from hebbkit._schema import params
from hebbkit._train.callbacks import Callback, EarlyStopping, Training
from hebbkit._train.state import Fitted
from hebbkit.io.atomic import PathLike
from hebbkit.io.model_file import read_model, write_model

_MAY_DIFFER = ("n_jobs", "device", "verbose", "random_state")
_IN_EPOCHS = params.Allowed(
    "a model that learns in epochs",
    lambda model: isinstance(model, Model) and model._traits.learns_in_epochs,
)


def _checksums(block: Block) -> list[int]:
    parts = [np.asarray(part) for part in block[:3] if part is not None]
    texts = (repr(p.tolist()).encode() if p.dtype.kind == "O" else p.tobytes() for p in parts)
    return list(map(zlib.crc32, texts))


def _fingerprint(X: Any, y: Any, sample_weight: Any) -> int:
    """Return a checksum of every row, target and weight, and of the columns' names."""
    if _data.is_large(X):
        blocks = _data.as_blocks(X, y, sample_weight)
    else:
        blocks = MappedBlocks(X if hasattr(X, "iloc") else np.asarray(X), y, sample_weight)
    names = list(map(str, getattr(X, "columns", ())))
    return zlib.crc32(repr([names, blocks.n_rows, blocks.fold(_checksums, operator.add)]).encode())


def _functions(model: Model[Any]) -> dict[str, Any]:
    """Return the user's functions under both names by which a file may ask for them."""
    given = {name: value for name, value in model.get_params(deep=False).items() if callable(value)}
    return given | {getattr(value, "__name__", name): value for name, value in given.items()}


def _same(first: Any, second: Any) -> bool:
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True


class _Checkpoint(Callback):
    def __init__(self, model: Model[Any], path: PathLike, fingerprint: int) -> None:
        self._model, self._path, self._fingerprint = model, path, fingerprint
        self.saved: Model[Any] | None = None
        self.n_epochs, self.is_done = 0, False
        if not Path(path).exists():
            return
        saved, progress = read_model(path, _functions(model))
        if not isinstance(progress, dict) or type(saved) is not type(model):
            raise self._refusal(f"it is not a checkpoint of a {type(model).__name__}")
        if progress.get("data") != fingerprint:
            raise self._refusal("it was made from other data, or from the same in other blocks")
        theirs = saved.get_params(deep=False)
        for name, value in model.get_params(deep=False).items():
            may_differ = name in _MAY_DIFFER and not (name == "random_state" and type(value) is int)
            if not may_differ and not _same(value, theirs[name]):
                raise self._refusal(f"it was made with {name}={theirs[name]!r}")
        params.integer(0).check("The checkpoint's epoch", progress.get("epochs"))
        self.saved, self.n_epochs, self.is_done = (
            saved,
            progress["epochs"],
            bool(progress.get("done")),
        )

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(f"Cannot resume from {self._path}: {reason}. Delete it, or name another.")

    def start(self, training: Training[Any]) -> None:
        if any(isinstance(callback, EarlyStopping) for callback in training.callbacks):
            raise ValueError(
                "A checkpoint does not hold the best weights so far. Turn off early_stopping."
            )
        if self.saved is not None:
            _, progress, state = self.saved._require_fitted()
            training.fitted.progress.assign(progress)
            training.fitted.state.assign(state)
            training.epoch = self.n_epochs

    def after_epoch(self, training: Training[Any]) -> None:
        self.n_epochs = training.epoch
        self.write(training.finish(), is_done=False)

    def write(self, fitted: Fitted[Any], *, is_done: bool) -> None:
        progress = {"data": self._fingerprint, "epochs": self.n_epochs, "done": is_done}
        write_model(self._model._with_state(fitted), self._path, progress)


@takes_tensors
def fit_with_checkpoints(
    model: Any, X: Any, y: Any = None, *, path: PathLike, **fit_params: Any
) -> Any:
    """Fit ``model``, and write it to ``path`` after each epoch. If that exists, go on from there.

    After an interruption, the same call gives the result that an unbroken one would, bit for bit.
    A file from other settings or other data is refused, by a checksum of every row. The file is an
    ordinary model file, and in the end holds the fitted model. X may be in memory or in blocks.

    It works for any model that learns in epochs without ``early_stopping``.
    """
    _IN_EPOCHS.check("model", model)
    checkpoint = _Checkpoint(model, path, _fingerprint(X, y, fit_params.get("sample_weight")))
    if checkpoint.saved is not None and checkpoint.is_done:
        return model._adopt(checkpoint.saved._fitted)
    trainee = model._watched_by(checkpoint)
    if checkpoint.saved is not None:
        # What `fit` does before its first epoch must come out as it did then.
        trainee.random_state = checkpoint.saved.seed_
    fitted = trainee.fit(X, y, **fit_params)._fitted
    checkpoint.write(fitted, is_done=True)
    return model._adopt(fitted)
