"""What all memories share: reading cues, and recalling them in blocks."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._data import alphabet as alphabets
from hebbkit._schema import params
from hebbkit._data.checks import as_floats, check_rows
from hebbkit._core.rowwise import rowwise
from hebbkit._core.model import Model
from hebbkit._engine.arrays import Array
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.threads import map_blocks
from hebbkit.memory._recall import Cues, Recall, RecallInfo
from hebbkit.memory.diagnosis import DEFAULT_NOISE, Diagnosis, Probe, diagnose


class Memory(Model):
    """A model that answers cues. A subclass supplies `_start`, `_block_size` and `_probe`."""

    _params = {"max_steps": params.integer(1), "alphabet": params.one_of("auto", "real")}
    _state: ClassVar[Any] = {"alphabet_": alphabets.ANY_ALPHABET}

    _has_dont_cares: ClassVar[bool] = False

    threshold: float | None
    alphabet_: str

    def _start(self, cues: Cues, **options: Any) -> Recall:
        """Set one block of cues in motion."""
        raise NotImplementedError

    def _block_size(self) -> int:
        """Return how many cues to recall at a time."""
        raise NotImplementedError

    def _probe(self) -> Probe:
        """Return the stored patterns as cues, with the way to tell whether they are recalled."""
        raise NotImplementedError

    @overload
    def recall(self, cues: ArrayLike, *, return_info: Literal[False] = False) -> Array: ...
    @overload
    def recall(
        self, cues: ArrayLike, *, return_info: Literal[True]
    ) -> tuple[Array, RecallInfo]: ...
    @rowwise
    def recall(self, cues: ArrayLike, *, return_info: bool = False) -> Any:
        """Return what the memory associates with each cue.

        Parameters
        ----------
        cues : array of shape (cues, features), or one cue of shape (features,)
            NaN marks an unknown element, and so does 0 if the stored patterns are bipolar.
        return_info : bool
            Also return a `RecallInfo` with each cue's steps, final energy and outcome.
        """
        return self._recall(cues, return_info)

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """`recall` for pipelines and searches: X is a matrix with no missing values."""
        cues = self._check_cues(X)
        if cues.values.dtype.kind == "f" and not self._has_dont_cares:
            as_floats(cues.values)
        return self._settle(cues)[0]

    def diagnose(
        self, noise: ArrayLike = DEFAULT_NOISE, *, n_cues: int = 500, random_state: Any = 0
    ) -> Diagnosis:
        """Find which stored patterns are stable, and how recall falls with noise.

        Parameters
        ----------
        noise : sequence of floats
            The shares of bits to flip. For real patterns, the deviations of Gaussian noise as
            shares of the patterns' own.
        n_cues : int
            Damaged cues at each level, spread evenly over the stored patterns.
        """
        self._require_fitted()
        self._check_params()
        return diagnose(self._probe(), noise, n_cues, random_state)

    def _check_cues(self, cues: Any) -> Cues:
        self._require_fitted()
        self._check_params()
        return self._as_cues(check_rows(self, cues), self.alphabet_, self.threshold)

    def _as_cues(self, values: Array, alphabet: str, threshold: float | None = None) -> Cues:
        # A thresholded model answers in booleans, which it can be given back unchanged.
        dtype = values.dtype if threshold is None else np.dtype(bool)
        values = alphabets.binarise(values, threshold)
        return Cues(values, alphabets.for_cues(alphabet, values), dtype)

    def _recall(self, cues: Any, return_info: bool, **options: Any) -> Any:
        cues, is_single = as_matrix(cues)
        answer = self._settle(self._check_cues(cues), return_info, **options)
        return shape_answer(*answer, is_single)

    def _energies(
        self, X: Any, check: Callable[[Any], Cues], energy: Callable[[Cues], Array]
    ) -> Any:
        X, is_single = as_matrix(X)
        cues = check(X)
        parts = self._map_cues(lambda rows: energy(cues.take(rows)), len(cues.values))
        return parts[0][0] if is_single else np.concatenate(parts)

    def _map_cues(self, function: Callable[[slice], Any], n_cues: int) -> list[Any]:
        # Blocks are equal and even in number, or a few long ones would leave a thread idle.
        n_blocks = n_cues / self._block_size()
        size = n_cues if n_blocks <= 1 else math.ceil(n_cues / (2 * round(n_blocks / 2)))
        return map_blocks(function, n_cues, size, self.n_jobs)

    def _settle(
        self, cues: Cues, with_info: bool = False, **options: Any
    ) -> tuple[Array, RecallInfo | None]:
        def settle(block: Cues) -> tuple[Array, Any]:
            run = self._start(block, **options)
            run.advance(0, run.max_steps)
            return run.output(), run.info() if with_info else None

        if (n_cues := len(cues.values)) == 1 or n_cues <= self._block_size():
            with serial_blas:
                return settle(cues)
        outputs: list[Array] = []

        def write(rows: slice) -> Any:
            output, info = settle(cues.take(rows))
            # Only an answer shows its shape and dtype. If two threads race here, the first wins.
            if not outputs:
                outputs.append(np.empty((n_cues, *output.shape[1:]), output.dtype))
            outputs[0][rows] = output
            return info

        infos = self._map_cues(write, n_cues)
        info = RecallInfo(*map(np.concatenate, zip(*infos, strict=True))) if with_info else None
        return outputs[0], info


def as_matrix(rows: Any) -> tuple[Any, bool]:
    """Let one pattern stand for a batch of one, and say whether it did."""
    if getattr(rows, "ndim", 0) == 1 and hasattr(rows, "iloc") and rows.index.dtype.kind == "O":
        # A row of a dataframe keeps its column names, so that they are checked.
        return rows.to_frame().T, True
    is_single = np.ndim(rows[:1] if isinstance(rows, list | tuple) else rows) == 1
    return (np.asanyarray(rows)[None] if is_single else rows), is_single


def either(**spellings: Any) -> Any:
    """Return an argument that has two names: scikit-learn's, and the one usual for memories."""
    first, second = spellings.values()
    if first is not None and second is not None:
        raise ValueError(f"Give {' or '.join(spellings)}, not both.")
    return second if first is None else first


def shape_answer(output: Array, info: RecallInfo | None, is_single: bool) -> Any:
    """Return what `recall` returns: without the batch axis for a single cue."""
    if info is None:
        return output[0] if is_single else output
    if is_single:
        return output[0], RecallInfo(*(column[0] for column in info))
    return output, info
