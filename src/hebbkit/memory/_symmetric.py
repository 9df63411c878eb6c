"""Storage in one symmetric weight matrix, shared by the discrete and the graded Hopfield nets."""

from collections import defaultdict
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._schema import params
from hebbkit._data.rows import Rows
from hebbkit._core.exposed import fitted_property
from hebbkit._data.checks import as_floats, check_matrix
from hebbkit._schema.record import Tensor
from hebbkit._engine.arrays import Array
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.couplings import Couplings
from hebbkit._engine.threads import block_rows
from hebbkit.memory import _storage
from hebbkit.memory._base import as_matrix
from hebbkit.memory._patterns import PatternMemory, spins_of

_RULES = params.one_of("pseudoinverse", "hebb", "storkey", "perceptron")


class SymmetricMemory(PatternMemory):
    """Keeps the weights as a thin ``factor_``, as a whole ``matrix_``, or for Hebb not at all."""

    _params = {
        "rule": _RULES,
        "ridge": params.AUTO | params.number(0),
        "margin": params.number(above=0),
        "n_epochs": params.integer(1),
        "thresholds": params.number() | params.ARRAY | params.NONE,
    }
    _state = {
        "rule_": _RULES,
        "factor_": Tensor("float64", "features rank", optional=True),
        "matrix_": Tensor("float", "features features", optional=True, in_place=True),
        "bias_": Tensor("float64", "features"),
    }

    rule: str
    ridge: float | str
    margin: float
    n_epochs: int
    thresholds: ArrayLike | None
    factor_: Array | None
    matrix_: Array | None

    @property
    def _derived(self) -> tuple[str, ...]:  # type: ignore[override]
        return (
            ("factor_", "bias_")
            if vars(self).get("rule_") == "storkey"
            else ("factor_", "bias_", "matrix_")
        )

    @fitted_property
    def weights_(self) -> Array:
        """The symmetric weights, with a zero diagonal. They are formed when you ask for them."""
        matrix, is_factored, scale = self._stored_weights()
        if is_factored:
            with serial_blas:
                matrix = _storage.outer_product_sum(matrix.T, matrix.T, self.n_jobs)
            matrix = np.triu(matrix, 1)
            matrix += matrix.T
        return np.asarray(scale * matrix, np.float64)

    def forget(self, X: ArrayLike) -> Self:
        """Remove one stored copy of each row of X, as if it had never been stored."""
        unwanted = self._check_cues(as_matrix(X)[0]).spins()
        places = defaultdict(list)
        for place, pattern in enumerate(spins_of(self.patterns_)):
            places[pattern.tobytes()].append(place)
        is_kept = np.ones(len(self.patterns_), bool)
        for row, pattern in enumerate(unwanted):
            if not (copies := places[pattern.tobytes()]):
                raise ValueError(f"Row {row} of X is not a stored pattern. Nothing was forgotten.")
            is_kept[copies.pop()] = False
        with self._all_or_nothing(), serial_blas:
            self._require_unchanged("rule")
            self._catch_up()
            remaining = Rows(self.patterns_[is_kept])
            summary = self.summary_
            self._initialise(remaining)
            self.summary_ = summary
            self._advance(remaining, 0, len(remaining.X))
            self._finish(remaining)
            self._prepare()
        return self

    def _initialise(self, batch: Rows) -> None:
        super()._initialise(batch)
        n_units = self.n_features_in_
        self.rule_, self.factor_ = self.rule, None
        self.matrix_ = _storage.zero_weights(n_units) if self.rule == "storkey" else None

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        rules = {"ridge": "pseudoinverse", "margin": "perceptron"}
        return {name: f"rule={rule!r}" for name, rule in rules.items() if rule != self.rule}

    def _check_storage(self) -> None:
        self._require_unchanged("rule")
        self._check_thresholds()

    def _is_linear(self) -> bool:
        return self.rule in ("hebb", "pseudoinverse")

    def _check_thresholds(self) -> Array:
        n_units = self.n_features_in_
        if self.thresholds is None:
            return np.zeros(n_units)
        thresholds = np.asarray(self.thresholds)
        if thresholds.shape not in ((), (n_units,)):
            raise ValueError(
                f"thresholds has shape {thresholds.shape}, but there are {n_units} units. Give "
                "one number, or one for each unit."
            )
        row = check_matrix(np.broadcast_to(thresholds, (1, n_units)), "thresholds")
        return as_floats(row, "thresholds", dtype=np.float64)[0]

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        self._require_unchanged("rule")
        super()._advance(batch, start, stop)
        if self.rule == "storkey" and self.matrix_ is not None:
            _storage.store_storkey(self.matrix_, spins_of(batch.X[start:stop]))

    def _finish(self, batch: Rows) -> None:
        self.bias_ = 0.0 - self._check_thresholds()
        self._require_unchanged("rule")
        spins, _, ones = self._equivalent_rows()
        if self.rule == "pseudoinverse" and len(spins):
            ridge = _storage.resolve_ridge(
                self.ridge, len(spins) if ones is None else round(float(ones @ ones))
            )
            self.factor_ = _storage.projection_factor(spins, ridge, self.n_jobs)
        elif self.rule == "perceptron" and len(spins):
            self.matrix_ = np.float32(self.margin) * _storage.widest_margin(spins, self.n_epochs)

    def _stored_weights(self) -> tuple[Array, bool, float]:
        """Return the ``matrix``, ``factored`` and ``scale`` that `Couplings` takes."""
        if self.factor_ is not None:
            return self.factor_, True, 1.0
        if self.matrix_ is not None:
            # Training rounds the two halves separately.
            return (self.matrix_ + self.matrix_.T) / 2, False, 1.0
        spins, scale = self._equivalent_rows()[0], 1 / self.n_features_in_
        if len(spins) <= self.n_features_in_ and self.summary_ is None:
            return spins.T, True, scale
        counts = np.rint(_storage.outer_product_sum(spins, spins, self.n_jobs)).astype(np.int64)
        np.fill_diagonal(counts, 0)
        return counts, False, scale

    def _prepare(self) -> None:
        matrix, is_factored, scale = self._stored_weights()
        self._ready = Couplings(matrix, self.bias_, factored=is_factored, scale=scale)

    def _block_size(self) -> int:
        n_units = self.n_features_in_
        return block_rows(self._ready.work / 4 + 16 * n_units, least=96 if n_units < 8192 else 4)

    def _check_consistency(self) -> None:
        super()._check_consistency()
        is_filled = len(self.patterns_) > 0 or self.summary_ is not None
        needs: dict[str, Any] = {
            "factor_": is_filled and self.rule_ == "pseudoinverse",
            "matrix_": self.rule_ == "storkey" or (is_filled and self.rule_ == "perceptron"),
        }
        for name, is_needed in needs.items():
            if is_needed != (getattr(self, name) is not None):
                raise ValueError(f"{name} does not go with the rule {self.rule_!r}.")
        if self.matrix_ is not None and self.matrix_.diagonal().any():
            raise ValueError("matrix_ has a diagonal that is not zero.")
