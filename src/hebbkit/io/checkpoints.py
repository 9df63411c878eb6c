"""Training that survives being killed."""

import operator
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from hebbkit import _large
from hebbkit._base import params
from hebbkit._base.learner import Learner, keeping
from hebbkit._base.model import Model
from hebbkit._large.blocks import Block, MappedBlocks
from hebbkit.io.atomic import PathLike
from hebbkit.io.model_file import read_model, write_model

_MAY_DIFFER = ("n_jobs", "verbose", "random_state")


def _checksums(block: Block) -> list[int]:
    parts = [np.asarray(part) for part in block[:3] if part is not None]
    texts = (repr(p.tolist()).encode() if p.dtype.kind == "O" else p.tobytes() for p in parts)
    return list(map(zlib.crc32, texts))


def _fingerprint(X: Any, y: Any, sample_weight: Any) -> int:
    """Return a checksum of every row, target and weight, and of the columns' names."""
    if _large.is_large(X):
        blocks = _large.as_blocks(X, y, sample_weight)
    else:
        blocks = MappedBlocks(X if hasattr(X, "iloc") else np.asarray(X), y, sample_weight)
    names = list(map(str, getattr(X, "columns", ())))
    return zlib.crc32(repr([names, blocks.n_rows, blocks.fold(_checksums, operator.add)]).encode())


def _functions(model: Learner) -> dict[str, Any]:
    """Return the user's functions under both names by which a file may ask for them."""
    given = {name: value for name, value in model.get_params(deep=False).items() if callable(value)}
    return given | {getattr(value, "__name__", name): value for name, value in given.items()}


def _same(first: Any, second: Any) -> bool:
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True


class _Keeper:
    def __init__(self, model: Learner, path: PathLike, fingerprint: int) -> None:
        self._path, self._fingerprint = path, fingerprint
        self.saved: Model | None = None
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

    def resume(self, model: Learner) -> int:
        if self.saved is not None:
            attributes = self.saved._portable_attributes()
            model.__dict__.update({name: attributes[name] for name in self.saved._export_state()})
        return self.n_epochs

    def keep(self, model: Learner, n_epochs: int, *, is_done: bool = False) -> None:
        self.n_epochs = n_epochs
        progress = {"data": self._fingerprint, "epochs": n_epochs, "done": is_done}
        write_model(model, self._path, progress)


def fit_with_checkpoints(
    model: Any, X: Any, y: Any = None, *, path: PathLike, **fit_params: Any
) -> Any:
    """Fit ``model``, and write it to ``path`` after each epoch. If that exists, go on from there.

    After an interruption, the same call gives the result that an unbroken one would, bit for bit.
    A file from other settings or other data is refused. The file is an ordinary model file, and in
    the end holds the fitted model.
    """
    params.instance("a model that learns in epochs", Learner).check("model", model)
    if getattr(model, "early_stopping", False):
        raise ValueError(
            "A checkpoint does not hold the best weights so far. Turn off early_stopping."
        )
    keeper = _Keeper(model, path, _fingerprint(X, y, fit_params.get("sample_weight")))
    if keeper.is_done:
        with model._all_or_nothing():
            model._reset()
            keeper.resume(model)
            model._prepare()
        return model
    random_state = getattr(model, "random_state", None)
    is_reseeded = keeper.saved is not None and hasattr(model, "random_state")
    try:
        if keeper.saved is not None and is_reseeded:
            # What `fit` does before its first epoch must come out as it did then.
            model.random_state = keeper.saved.seed_
        with keeping(model, keeper):
            model.fit(X, y, **fit_params)
    finally:
        if is_reseeded:
            model.random_state = random_state
    keeper.keep(model, keeper.n_epochs, is_done=True)
    return model
