"""One-layer memories that answer in a single pass."""

import functools
from typing import Any

import numpy as np

from hebbkit._schema import params
from hebbkit._data.rows import Rows
from hebbkit._core.exposed import fitted_property
from hebbkit._schema.record import Tensor
from hebbkit._engine.arrays import Array
from hebbkit._engine.threads import block_rows
from hebbkit.memory import _storage
from hebbkit.memory._least_squares import LeastSquares, singular_axes, solve_independent
from hebbkit.memory._patterns import PatternMemory, spins_of
from hebbkit.memory._recall import Cues, Recall, SingleStep

_RULES = params.one_of("pseudoinverse", "hebb", "delta", "willshaw")
# A field this far below the largest in its row is rounding, and counts as zero.
_DEAD_ZONE = 1e-11


class _Associator(PatternMemory):
    """Keeps the weights' transpose as ``encoder_``, or as its product with a thin ``decoder_``."""

    _params = {
        "rule": _RULES,
        "ridge": params.number(0),
        "learning_rate": params.AUTO | params.number(above=0),
        "n_epochs": params.integer(1) | params.NONE,
    }
    _state = {
        "rule_": _RULES,
        "encoder_": Tensor("float64", "features rank"),
        "decoder_": Tensor("float64", "rank outputs", optional=True),
        "bias_": Tensor("float64", "outputs"),
    }
    _takes_reals = True
    _derived = ("encoder_", "decoder_", "bias_")

    decoder_: Array | None

    def __init__(
        self,
        rule: str = "pseudoinverse",
        *,
        ridge: float = 0.0,
        learning_rate: float | str = "auto",
        n_epochs: int | None = None,
        alphabet: str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rule = rule
        self.ridge = ridge
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.alphabet = alphabet
        self.threshold = threshold
        self.n_jobs = n_jobs

    @fitted_property
    def weights_(self) -> Array:
        """The weights, of shape (outputs, features). They are formed when you ask for them."""
        if self.decoder_ is None:
            return self.encoder_.T.copy()
        return _storage.outer_product_sum(self.decoder_, self.encoder_.T, self.n_jobs)

    def _coded(self, rows: Array, alphabet: str) -> Array:
        if self.rule_ == "willshaw" and alphabet != "real":
            return (rows > 0).view(np.int8)
        return super()._coded(rows, alphabet)

    def _is_linear(self) -> bool:
        return True

    def _initialise(self, batch: Rows) -> None:
        super()._initialise(batch)
        self.rule_ = self.rule

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        rules = {"ridge": "pseudoinverse", "learning_rate": "delta"}
        return {name: f"rule={rule!r}" for name, rule in rules.items() if rule != self.rule}

    def _check_traceable(self) -> None:
        if self.rule == "delta" and self.n_epochs is None:
            raise ValueError(
                "Without n_epochs the delta rule goes straight to its steady state, so there are "
                "no steps to trace. Set n_epochs."
            )

    def _count_steps(self, batch: Rows) -> int:
        """The delta rule steps by epochs, and the others by patterns."""
        return self.n_epochs if self.rule == "delta" and self.n_epochs else batch.n_rows

    def _run_pass(self, batch: Rows, report: Any = None) -> None:
        super()._run_pass(batch._replace(notes={}), report)

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        if not (self.rule == "delta" and self.n_epochs):
            super()._advance(batch, start, stop)
            return
        if not start:
            super()._advance(batch, 0, batch.n_rows)
        batch.notes["epoch"] = stop

    def _check_storage(self) -> None:
        if self.summary_ is not None:
            self._require_unchanged("rule")
        self.rule_ = self.rule
        if self.rule == "willshaw" and "real" in (self.alphabet_, self._answer_alphabet):
            raise ValueError(
                "rule='willshaw' stores two-valued patterns only. Use 0 and 1, or set threshold=."
            )

    def _finish(self, batch: Rows) -> None:
        self._check_storage()
        X, Y, ones = self._equivalent_rows()
        if self.rule in ("hebb", "willshaw"):
            left, right, self.bias_ = X, Y, np.zeros(Y.shape[1])
        else:
            left, right, self.bias_ = self._least_squares(
                X, Y, ones, (batch.notes or {}).get("epoch", self.n_epochs)
            )
        (rank, n_inputs), n_outputs = left.shape, right.shape[1]
        # A summary's sums are whole numbers only after rounding.
        is_counted = self.rule == "willshaw" or (
            self.rule == "hebb" and ones is not None and not any(self._alphabets())
        )
        if not is_counted and rank * (n_inputs + n_outputs) < n_inputs * n_outputs:
            self.encoder_ = np.array(left.T, np.float64, order="C")
            self.decoder_ = np.array(right, np.float64, order="C")
        else:
            self.encoder_, self.decoder_ = (
                _storage.outer_product_sum(left, right, self.n_jobs),
                None,
            )
        if is_counted:
            np.rint(self.encoder_, out=self.encoder_)
        if self.rule == "willshaw":
            np.minimum(self.encoder_, 1, out=self.encoder_)

    def _least_squares(
        self, X: Array, Y: Array, ones: Array | None, n_epochs: int | None
    ) -> tuple[Array, Array, Array]:
        is_delta = self.rule == "delta"
        if not is_delta and (mixes := solve_independent(X, Y, self.ridge, self.n_jobs)) is not None:
            return X, mixes, np.zeros(Y.shape[1])
        # A map that is linear in 0 and 1 is affine in the spins that they are stored as.
        is_recoded = self.alphabet_ == "binary" and self.targets_ is not None
        may_shift = is_recoded and not (is_delta and self.n_epochs)
        if self.patterns_.dtype == np.float32:
            # Its rounding, not that of a summary, says which axes are noise.
            X = X.astype(np.float32, copy=False)
        maps = LeastSquares(X, Y, may_shift=may_shift, n_jobs=self.n_jobs, ones=ones)
        gains = (
            self._delta_gains(maps.sizes, n_epochs) if is_delta else maps.ridge_gains(self.ridge)
        )
        return maps.solve(gains)

    def _delta_gains(self, sizes: Array, n_epochs: int | None) -> Array:
        """Each epoch of the batch delta rule removes a fixed share of the error along each axis."""
        if not sizes.size or (self.learning_rate == "auto" and not self.n_epochs):
            return 1 / sizes
        powers = sizes**2
        rate = 1 / powers[0] if self.learning_rate == "auto" else float(self.learning_rate)
        if rate * powers[0] >= 2:
            raise ValueError(
                f"learning_rate={rate:g} diverges: on these patterns it must be below "
                f"{2 / powers[0]:.4g}, which is 2 over the largest eigenvalue of X'X."
            )
        remaining = (1 - rate * powers) ** n_epochs if n_epochs else 0
        return (1 - remaining) / sizes

    def _prepare(self) -> None:
        self._ready = _Completion(
            self.patterns_ if self.summary_ is None else self._equivalent_rows()[0]
        )

    def _block_size(self) -> int:
        n_outputs = self._target_rows().shape[1]
        width = self.n_features_in_ + n_outputs
        work = (self.encoder_.shape[1] + 32) * width
        return block_rows(work, least=96 if width < 16384 else 8)

    def _start(self, cues: Cues, **options: Any) -> Recall:
        return _OnePass(self, cues, **options)

    def _check_consistency(self) -> None:
        super()._check_consistency()
        last = self.encoder_ if self.decoder_ is None else self.decoder_
        if not last.shape[1] == len(self.bias_) == self._target_rows().shape[1]:
            raise ValueError("The weights and the stored patterns differ in width.")


class _Completion:
    """Fills the gaps of real cues with the mix of stored patterns that best fits the rest."""

    def __init__(self, patterns: Array) -> None:
        self._patterns = patterns

    @functools.cached_property
    def _basis(self) -> Array:
        *_, sizes, axes = singular_axes(self._patterns)
        return sizes[:, None] * axes

    def fill(self, cues: Array) -> Array:
        if not (is_missing := np.isnan(cues)).any():
            return cues
        cues = cues.copy()
        _, groups = np.unique(np.packbits(is_missing, axis=1), axis=0, return_inverse=True)
        for group in range(groups.max() + 1):
            rows = np.flatnonzero(groups == group)
            if (gaps := is_missing[rows[0]]).any():
                mix = np.linalg.lstsq(self._basis[:, ~gaps].T, cues[rows][:, ~gaps].T)[0]
                cues[np.ix_(rows, gaps)] = mix.T @ self._basis[:, gaps]
        return cues


class _OnePass(SingleStep):
    def __init__(self, model: _Associator, cues: Cues) -> None:
        super().__init__(cues)
        self.model = model
        if model.alphabet_ == "real":
            self.inputs = model._ready.fill(cues.floats())
        else:
            spins = cues.spins()
            self.inputs = (spins > 0 if model.rule_ == "willshaw" else spins).astype(np.float64)
        self.fields = self.inputs @ model.encoder_
        if model.decoder_ is not None:
            self.fields = self.fields @ model.decoder_
        if np.count_nonzero(model.bias_):
            self.fields += model.bias_
        self.outputs = self.inputs if model.targets_ is None else np.zeros(self.fields.shape)

    def answer(self) -> None:
        if self.model._answer_alphabet == "real":
            self.outputs = self.fields
        elif self.model.rule_ == "willshaw":
            self.outputs = self.fields >= np.maximum(self.fields.max(axis=1, keepdims=True), 1)
        else:
            zone = _DEAD_ZONE * np.abs(self.fields).max(axis=1, keepdims=True)
            is_on = np.where(self.outputs > 0, self.fields >= -zone, self.fields > zone)
            self.outputs = spins_of(is_on)

    def output(self) -> Array:
        return self.model._answer(self.cues, self.outputs)

    def energy(self) -> Array:
        return -np.einsum("ij,ij->i", self.fields, self.outputs)


class HeteroAssociator(_Associator):
    r"""Maps each stored pattern to its target in one pass: :math:`y = f(W x + b)`.

    Each side may be two-valued or real. Two-valued patterns are stored as -1 and +1 and f is the
    sign, with a zero field counting as off; for real targets f is the identity. The gaps of a real
    cue are filled by least squares. The energy that recall reports is :math:`-y^T (W x + b)`.

    Parameters
    ----------
    rule : {"pseudoinverse", "hebb", "delta", "willshaw"}
        The default is the least-squares map, exact for linearly independent patterns. "hebb" is
        :math:`\sum y x^T`, exact for orthonormal ones. "delta" starts at zero and repeats
        :math:`\Delta W = \eta \sum (y - W x) x^T`. "willshaw" sets a weight to 1 if its two ends
        were ever on together, and fires the units with the highest sum; it suits sparse patterns.
    ridge : float
        Added to the pseudo-inverse's Gram matrix, to trade exactness for tolerance of noise.
    learning_rate : "auto" or float
        The delta rule's :math:`\eta`. "auto" is half the stability bound.
    n_epochs : int, optional
        Passes of the delta rule, which are summed in closed form. By default it runs to its steady
        state, where it equals the pseudo-inverse.
    alphabet : {"auto", "real"}
        "real" takes patterns as plain numbers even if they happen to be two-valued.
    threshold : float, optional
        Reads any numbers in X as bits, on where they exceed it.
    n_jobs : int, optional
        Threads. By default, all cores.

    Attributes
    ----------
    weights_ : array of shape (outputs, features)
    bias_ : array of shape (outputs,)
        Zero, unless least squares needs it to undo the storing of 0 and 1 as -1 and +1.
    patterns_, targets_ : the stored pairs

    Examples
    --------
    >>> X = [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 1]]
    >>> memory = HeteroAssociator("hebb").fit(X, [[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> memory.recall([0, 1, 0, 0])
    array([1, 0])
    """

    _takes_targets = "always"


class AutoAssociator(_Associator):
    """Maps each stored pattern to itself in one pass, which cleans up noise and fills gaps.

    It is a `HeteroAssociator` whose targets are its patterns, and takes the same parameters. The
    weights keep their diagonal, and a unit with a zero field keeps the cue's value.

    Examples
    --------
    >>> memory = AutoAssociator().fit([[1.0, 2.0, 3.0, 4.0], [2.0, 0.5, 1.0, 0.5]])
    >>> memory.recall([1.0, 2.0, float("nan"), 4.0]).round(6)
    array([1., 2., 3., 4.])
    """
