"""What the perceptron and the delta rule share: one layer of units that sum their inputs."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._base import params, wild
from hebbkit._data.rows import Rows
from hebbkit._base.blockwise import answer_floats, as_floats_or_bytes, float_dtype
from hebbkit._data.checks import as_floats, check_matrix, check_rows
from hebbkit._core.rowwise import rowwise
from hebbkit._base.learner import Learner
from hebbkit._ops.scaling import is_rounding_noise
from hebbkit._schema.record import Tensor
from hebbkit._core.supervised import Classifier
from hebbkit._base.targets import (
    CLASSIFIER_STATE,
    check_sample_weight,
    encode_labels,
    is_lone_class_on,
)
from hebbkit._engine.arrays import Array, aligned_zeros, padded_rows, read_only
from hebbkit.error_correction._linear_kernels import write_nets, write_winners
from hebbkit.error_correction._stream_scale import EVIDENCE_SIZE, follow_columns, no_evidence

# However few the rows, an epoch has a cost of its own.
MOST_AUTO_EPOCHS = 1000


class LinearUnits(Learner):
    """Units that learn ``inner_weights_``, bias last, on the inputs ``(x - centre) * scale``.

    ``frame_`` holds the centre and the scale. An explicit learning rate makes them 0 and 1, and
    "auto" the columns' means and inverse scales. ``weights_`` and ``bias_`` are for raw inputs.
    """

    _params: ClassVar[Any] = {"init": params.one_of("zeros") | params.ARRAY}
    _state: ClassVar[Any] = {
        "weights_": Tensor("float", "units features"),
        "bias_": Tensor("float64", "units"),
        "inner_weights_": Tensor("float64", "units inputs", in_place=True),
        "frame_": Tensor("float64", "2 features"),
        # The columns that have been constant so far, whose scale is a guess.
        "is_flat_": Tensor("bool", "features"),
        "scale_evidence_": Tensor("float64", f"{EVIDENCE_SIZE} features"),
        # The step at which a stream last moved or rescaled a column.
        "revised_at_": params.integer(0),
        "is_auto_": params.FLAG,
        "mean_weight_": params.number(above=0),
    }

    init: Any
    weights_: Array
    bias_: Array
    inner_weights_: Array
    frame_: Array
    is_flat_: Array
    scale_evidence_: Array
    #: What one call of ``fit`` or ``partial_fit`` works out and needs again.
    _ready_memo: dict[str, Any]

    def _count_units(self) -> int:
        raise NotImplementedError

    def _check_targets(self, X: Array, y: Any, *, reset: bool, classes: Any) -> Array:
        raise NotImplementedError

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        if not reset and self.is_auto_ != isinstance(self.learning_rate, str):
            raise ValueError("learning_rate changed to or from 'auto'. Call fit again.")
        X = as_floats_or_bytes(check_rows(self, X, reset=reset))
        y = self._check_targets(X, y, reset=reset, classes=options.get("classes"))
        return Rows(X, y, check_sample_weight(X, options.get("sample_weight")))

    def _train(self, batch: Rows, *, is_fresh: bool, partial: bool) -> None:
        self._ready_memo = {}
        if not is_fresh and self.is_flat_.any():
            self._scale_flat_columns(self._tame(batch))
        if not is_fresh and self.is_auto_:
            self._follow_columns(self._tame(batch))
        super()._train(batch, is_fresh=is_fresh, partial=partial)
        del self._ready_memo

    def _tolerance(self) -> wild.Tolerance | None:
        if not isinstance(self.learning_rate, str):
            return None
        return wild.OF_CLASSIFIERS if isinstance(self, LinearClassifier) else wild.OF_REGRESSORS

    def _count_warmup_rows(self) -> int:
        return super()._count_warmup_rows() if self.is_auto_ else 0

    def _initialise(self, batch: Rows) -> None:
        shape = self._count_units(), self.n_features_in_
        self.is_auto_, self.mean_weight_ = isinstance(self.learning_rate, str), 1.0
        self.revised_at_ = 0
        self.frame_ = np.repeat([[0.0], [1.0]], shape[1], axis=1)
        self.is_flat_, self.scale_evidence_ = np.zeros(shape[1], bool), no_evidence(shape[1])
        if self.is_auto_:
            columns = self._measure(batch)
            self.frame_ = np.array([columns.mean, 1 / columns.scale])
            self.is_flat_, self.mean_weight_ = columns.is_constant, batch.mean_weight()
        self.weights_, self.bias_ = (
            np.zeros(shape, float_dtype(batch.X)),
            np.zeros(shape[0]),
        )
        self.inner_weights_ = inner = self._starting_weights(*shape)
        inner[:, -1] += inner[:, :-1] @ self.frame_[0]
        inner[:, :-1] /= self.frame_[1]

    def _scale_flat_columns(self, batch: Rows) -> None:
        """Give a scale to each column that varies for the first time in a stream."""
        columns = np.flatnonzero(self.is_flat_)
        values, centre = batch.X[batch.weights > 0][:, columns].T, self.frame_[0, columns]
        reach = np.abs(values - centre[:, None]).max(axis=1, initial=0)
        if not (reach > 1e-150).any():
            return
        is_varied = (reach > 1e-150) & ~is_rounding_noise(centre, centre + reach, values)
        columns, reach = columns[is_varied], reach[is_varied]
        if columns.size:
            self.frame_, self.is_flat_ = self.frame_.copy(), self.is_flat_.copy()
            # Having been rare so far, the new values count as four deviations.
            for weights in self._learned_weights():
                weights[:, columns] *= self.frame_[1, columns] * reach / 4
            self.frame_[1, columns], self.is_flat_[columns] = 4 / reach, False

    def _follow_columns(self, batch: Rows) -> None:
        centre, gain = self.frame_
        revision, self.scale_evidence_ = follow_columns(
            batch, centre, 1 / gain, self.scale_evidence_, has_classes=isinstance(self, Classifier)
        )
        if revision is None:
            return
        self.frame_ = np.array([revision.offset, 1 / revision.scale])
        self.revised_at_ = self.n_steps_
        # A slope that was learned on a sliver, or from the first far rows, cannot be trusted.
        for weights in self._learned_weights():
            weights[:, revision.columns] = 0

    def _learned_weights(self) -> list[Array]:
        return [self.inner_weights_]

    def _starting_weights(self, n_units: int, n_features: int) -> Array:
        weights = np.zeros((n_units, n_features + 1))
        if not isinstance(self.init, str):
            given = as_floats(check_matrix(np.atleast_2d(self.init), "init"), "init")
            if given.shape not in ((n_units, n_features), weights.shape):
                raise ValueError(
                    f"init has shape {given.shape}, but must be {(n_units, n_features)}, or "
                    f"{weights.shape} with the bias last."
                )
            weights[:, : given.shape[1]] = given
        return weights

    def _publish(self, inner: Array) -> None:
        """Set ``weights_`` and ``bias_`` to what ``inner`` means in the data's own units."""
        self.weights_ = (inner[:, :-1] * self.frame_[1]).astype(self.weights_.dtype, copy=False)
        # Taken from the rounded weights and kept in float64, it cancels an offset of any size.
        self.bias_ = inner[:, -1] - self.weights_ @ self.frame_[0]

    def _step_work(self, batch: Rows) -> float:
        return 2.0 * self.inner_weights_.size + 64

    def _prepare(self) -> None:
        self._ready = np.concatenate([self.weights_, self.bias_[:, None]], axis=1)

    def _working_arrays(self, n_rows: int) -> tuple[Array, Array]:
        """Return the weights and room for a row: aligned copies, if enough rows repay that."""
        weights, width = self.inner_weights_, self.n_features_in_
        if n_rows * width < 1 << 14 or n_rows <= 64:
            return weights, np.empty(width)
        return padded_rows(weights, np.float64), aligned_zeros((width,), np.float64)

    def _keep_weights(self, weights: Array) -> None:
        if weights is not self.inner_weights_:
            self.inner_weights_[:] = weights[:, : self.n_features_in_ + 1]

    def _nets(self, X: Array) -> Array:
        """Return the net inputs with a row for each unit, along which NumPy is quick."""
        nets = np.empty((len(self._ready), len(X)))
        write_nets(X, self._ready, nets)
        return nets

    def _answer(self, X: Any, answer: Callable[[Array], Array]) -> Array:
        self._require_fitted()
        return answer_floats(answer, check_rows(self, X), self._ready.size, self.n_jobs)

    def _check_consistency(self) -> None:
        if self.inner_weights_.shape != (self._count_units(), self.n_features_in_ + 1):
            raise ValueError("inner_weights_ needs a row for each unit, with a bias at its end.")


class LinearClassifier(Classifier, LinearUnits):
    """One unit for two classes, which is on for the second, and else one unit for each class."""

    _state: ClassVar[Any] = CLASSIFIER_STATE

    classes_: Array

    @rowwise
    def decision_function(self, X: ArrayLike) -> Array:
        """Return each unit's net input; for two classes a vector, positive for the second."""
        nets = self._answer(X, lambda rows: self._nets(rows).T.astype(rows.dtype, order="C"))
        return nets[:, 0] if nets.shape[1] == 1 else nets

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the class with the greatest net input."""
        return self._answer(X, lambda rows: self._labels(self._nets(rows)))

    def _labels(self, nets: Array) -> Array:
        return self.classes_.take(choose_classes(nets), mode="clip")

    def _count_units(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1

    def _check_targets(self, X: Array, y: Any, *, reset: bool, classes: Any) -> Array:
        """Return each row's unit; with a single unit, 1 where it is to be on."""
        codes = encode_labels(self, X, y, reset=reset, classes=classes)
        return read_only(codes + 1) if is_lone_class_on(self.classes_) else codes

    def _count_codes(self, classes: Array) -> int:
        return max(classes.size, 2)

    def _check_consistency(self) -> None:
        if not len(self.classes_):
            raise ValueError("classes_ is empty.")
        super()._check_consistency()


def choose_classes(nets: Array) -> Array:
    """Return the index of each row's class, given a row of net inputs for each unit."""
    winners = np.empty(nets.shape[1], np.intp)
    write_winners(nets, winners)
    return winners
