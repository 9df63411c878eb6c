"""Learning vector quantization: a classifier of a few labelled prototypes."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from hebbkit import schedules
from hebbkit._base import params, wild
from hebbkit._base.batch import Batch
from hebbkit._base.fitted import fitted_property
from hebbkit._base.inputs import as_floats, check_rows
from hebbkit._base.large import rowwise
from hebbkit._base.learner import Learner, LearningRate
from hebbkit._base.model import DivergenceError
from hebbkit._base.scaling import measure_columns
from hebbkit._base.state import Tensor
from hebbkit._base.supervised import Classifier
from hebbkit._base.targets import CLASSIFIER_STATE, check_sample_weight, encode_labels
from hebbkit._base.traits import Traits
from hebbkit._engine import online
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.nearest import Nearest, float_dtype
from hebbkit._engine.threads import block_rows, map_rows
from hebbkit.competitive import _lvq_kernels as kernels
from hebbkit.competitive._lvq_start import relocate, seed_classes, start_metric
from hebbkit.competitive._margins import best_confidence, class_margins
from hebbkit.competitive._quantizer import floats_or_bytes, require_squarable
from hebbkit.competitive._seeding import given_prototypes

_COUNT = params.integer(1)
_COUNTS = params.Allowed(
    "one such number for each class",
    lambda counts: params.ARRAY.accepts(counts) and all(map(_COUNT.accepts, counts)),
)
_AUTO_RANK = 64
_ROWS_FOR_SWAPS = 2000
# In squared radii of the data: from how far a row draws its class in by default, and
# how far out a prototype shows that a given rate has run away.
_LEASH, _RUNAWAY = 4.0, 1e6
_START_RATES = {"lvq1": 0.03, "lvq2.1": 0.05, "lvq3": 0.08, "glvq": 0.25, "gmlvq": 0.05}


class LVQ(Classifier, Learner):
    r"""Gives a row the label of its nearest prototype, and learns where prototypes should lie.

    A row x pulls the nearest prototype J of its class, and pushes the nearest K of another:

    .. math:: \Delta w_J = \eta \, a \, (x - w_J), \quad \Delta w_K = -\eta \, b \, (x - w_K)

    Parameters
    ----------
    prototypes_per_class : int, or one int for each class in sorted order
    rule : "glvq", "gmlvq", "lvq1", "lvq2.1" or "lvq3"
        "lvq1" moves only the nearer of J and K. "lvq2.1" moves both if they are the two nearest
        and x lies in the window between them. "lvq3" also pulls the two nearest if both are right
        (Kohonen, 1990). "glvq" lowers the sigmoid f of ``steepness * (dJ - dK) / (dJ + dK)``, for
        squared distances d, with ``a, b = 8 f (1 - f) (dK, dJ) / (dJ + dK)`` (Sato and Yamada,
        1996). "gmlvq" also learns the metric (Schneider, Biehl and Hammer, 2009).
    n_epochs : int or "auto"
    learning_rate : "auto", a number or a schedule
        With "auto", prototypes are not pushed while their class is absent from the rows, as in
        sorted data. Any other value applies the rule to every row.
    init : "auto", or an array of prototypes in class order
        "auto" runs a short k-means in each class.
    steepness : float or "auto"
        Of the sigmoid. The steeper it is, the more learning keeps to rows near a border.
        "auto" is 14, or 10 for "gmlvq".
    window : float
        The relative width of the window of "lvq2.1" and "lvq3".
    epsilon : float
        The share of the rate with which "lvq3" pulls two right prototypes.
    rank : int or "auto"
        The dimensions into which "gmlvq" projects; "auto" is 64. Never more than the features.
    class_weight : None, "balanced" or dict
        Multiplies ``sample_weight``.

    Attributes
    ----------
    weights_ : array of shape (units, features)
        The prototypes, in class order.
    counts_ : array of shape (units,)
        Roughly how many rows each prototype stands for. One with 0 is vacant: it takes no part
        until a row of its class takes its place.
    projection_, scale_ : arrays of shape (rank, features) and (features,), or None
        "gmlvq" measures the length of ``projection_ @ ((x - w) / scale_)``.
    history_ : records with "error" and "loss", over the rows as each epoch met them

    Examples
    --------
    >>> X, y = [[0], [1], [10], [11], [20], [21]], list("aabbaa")
    >>> LVQ([2, 1], random_state=0).fit(X, y).predict([[2], [9], [19]]).tolist()
    ['a', 'b', 'a']
    """

    _traits = Traits(weights="prototypes")
    _params: ClassVar[Any] = {
        "prototypes_per_class": _COUNT | _COUNTS,
        "rule": params.one_of(*kernels.RULES),
        "init": params.AUTO | params.ARRAY,
        "steepness": params.AUTO | params.number(above=0),
        "window": params.number(above=0, most=1),
        "epsilon": params.number(0, 1),
        "rank": params.AUTO | params.integer(1),
    }
    _state: ClassVar[Any] = {
        **CLASSIFIER_STATE,
        "rule_": params.one_of(*kernels.RULES),
        "weights_": Tensor("float", "units features", in_place=True),
        "unit_classes_": Tensor("int64", "units", indexes="classes"),
        "counts_": Tensor("float64", "units", in_place=True),
        # The step of each class's latest row, and the usual number of steps between its rows.
        "last_seen_": Tensor("int64", "classes", in_place=True),
        "gaps_": Tensor("float64", "classes", in_place=True),
        # The sample weight at which a row learns at the plain rate.
        "typical_weight_": params.number(above=0),
        # The first rows' mean squared distance from their mean, in the metric; 0 if unknown.
        "spread_": params.number(0),
        # The share of the steepness that `predict_proba` uses.
        "confidence_": params.number(above=0, most=1),
        "scale_": Tensor("float64", "features", optional=True, in_place=True),
        "projection_": Tensor("float64", "rank features", optional=True, in_place=True),
        "projection_gradient_": Tensor("float64", "rank features", optional=True, in_place=True),
    }
    _history_columns = ("error", "loss")

    classes_: Array
    weights_: Array
    scale_: Any
    projection_: Any
    projection_gradient_: Any

    def __init__(
        self,
        prototypes_per_class: Any = 3,
        rule: str = "glvq",
        *,
        n_epochs: int | str = "auto",
        learning_rate: LearningRate = "auto",
        init: Any = "auto",
        steepness: float | str = "auto",
        window: float = 0.2,
        epsilon: float = 0.1,
        rank: int | str = "auto",
        class_weight: Any = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.prototypes_per_class = prototypes_per_class
        self.rule = rule
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.steepness = steepness
        self.window = window
        self.epsilon = epsilon
        self.rank = rank
        self.class_weight = class_weight
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the label of each row's nearest prototype."""
        units = self.winners(X)
        return self.classes_[self.unit_classes_[units]]

    @rowwise
    def winners(self, X: ArrayLike) -> Array:
        """Return the index in ``weights_`` of each row's nearest prototype."""
        return self._winners(self._points(X))

    @rowwise
    def decision_function(self, X: ArrayLike) -> Array:
        """Return each class's margin from -1 to 1, which is positive for the predicted one.

        It is ``(dK - dJ) / (dK + dJ)``, for the squared distances to the class's nearest prototype
        and to the nearest of all others. With two classes, only the second's is returned.
        """
        margins = self._margins(self._points(X))
        return margins[:, 1] if margins.shape[1] == 2 else margins

    @rowwise
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return a softmax of the margins: for two classes, GLVQ's sigmoid.

        ``fit`` flattens it, as far as that makes the training labels likelier.
        """
        return softmax(self._logits(self._points(X)) * self.confidence_, axis=1)

    def _logits(self, points: Array) -> Array:
        logits = self._margins(points) * (self._steepness() / 2)
        logits[:, np.bincount(self._ready_codes, minlength=len(self.classes_)) == 0] = -np.inf
        return logits

    @rowwise
    def project(self, X: ArrayLike) -> Array:
        """Return rows in the space in which "gmlvq" measures, its most relevant axis first."""
        rows = self._check_floats(X)
        with serial_blas:
            axes = np.linalg.svd(self._require_projection(), full_matrices=False)[0]
            return np.asarray(self._in_metric(rows) @ axes, rows.dtype)

    @fitted_property
    def prototype_labels_(self) -> Array:
        """The label of each row of ``weights_``."""
        return self.classes_[self.unit_classes_]

    @fitted_property
    def relevances_(self) -> Array:
        """Each scaled feature's share in the metric of "gmlvq". They sum to 1."""
        return np.asarray(np.square(self._require_projection()).sum(axis=0))

    @fitted_property
    def relevance_matrix_(self) -> Array:
        """The metric of "gmlvq" on features over ``scale_``. Its diagonal is `relevances_`."""
        projection = self._require_projection()
        return projection.T @ projection

    def _require_projection(self) -> Array:
        self._require_fitted()
        if self.projection_ is None:
            raise AttributeError(f"Only rule='gmlvq' learns a metric, and this is {self.rule_!r}.")
        return np.asarray(self.projection_)

    def _points(self, X: ArrayLike) -> Array:
        self._require_fitted()
        return self._in_metric(floats_or_bytes(check_rows(self, X)))

    def _in_metric(self, X: Array) -> Array:
        """Return rows between which the model's distance is the Euclidean one."""
        if self.projection_ is None:
            return X
        matrix, block = self.projection_ / self.scale_, block_rows(self.projection_.size)
        # Unlike a matrix product, this gives a row the same bits in any batch.
        return map_rows(lambda rows: np.vecdot(rows[:, None], matrix), X, block, self.n_jobs)

    def _winners(self, points: Array) -> Array:
        with serial_blas:
            found = self._ready_search.search(points, 1, self.n_jobs)[1]
        return self._ready_units[found[:, 0]]

    def _margins(self, points: Array) -> Array:
        block = block_rows(len(self._ready_codes) * (points.shape[1] + 64), least=64)
        return map_rows(self._margins_of, points, block, self.n_jobs)

    def _margins_of(self, points: Array) -> Array:
        to_units = self._ready_search.distances(points, 1, np.float64)
        # Classes go along the slow axis, since NumPy reduces short rows slowly.
        distances = np.full((len(self.classes_), len(points)), np.inf).T
        for unit, code in enumerate(self._ready_codes):
            np.minimum(distances[:, code], to_units[:, unit], out=distances[:, code])
        return class_margins(distances, self.unit_classes_[self._winners(points)], power=2)

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        if not reset:
            self._require_unchanged("rule")
        X = floats_or_bytes(
            check_rows(self, X, reset=reset), dtype=None if reset else self.weights_.dtype
        )
        codes = encode_labels(self, X, y, reset=reset, classes=options.get("classes"))
        return Batch(X, codes, check_sample_weight(X, options["sample_weight"]))

    def _tolerance(self) -> wild.Tolerance | None:
        if not isinstance(self.learning_rate, str) and not isinstance(self.init, str):
            return None
        # A step is a share of the way to its row, however far that is.
        return wild.OF_CLASSIFIERS._replace(power=4, is_isotropic=self.rule != "gmlvq")

    def _outdating_share(self) -> float | None:
        # Once the rows lie closer together than the prototypes, these push each other away.
        return 0.5 if isinstance(self.learning_rate, str) and isinstance(self.init, str) else None

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        rules = {"window": ("lvq2.1", "lvq3"), "epsilon": ("lvq3",), "rank": ("gmlvq",)}
        return {
            name: "rule=" + " or ".join(map(repr, users))
            for name, users in rules.items()
            if self.rule not in users
        }

    def _initialise(self, batch: Batch) -> None:
        batch = batch.in_memory()
        n_classes, self.rule_ = len(self.classes_), self.rule
        sizes = np.asarray(self.prototypes_per_class, np.int64)
        if sizes.shape not in ((), (n_classes,)):
            raise ValueError(
                f"prototypes_per_class has {sizes.size} entries for {n_classes} classes."
            )
        sizes = np.broadcast_to(sizes, n_classes)
        require_memory(24 * sizes.sum(dtype=float) * batch.X.shape[1], "prototypes_per_class")
        self.unit_classes_ = np.repeat(np.arange(n_classes), sizes)
        self.last_seen_, self.gaps_ = np.full(n_classes, -1), np.full(n_classes, float(n_classes))
        self.typical_weight_ = self.confidence_ = 1.0
        if (weights := batch.sample_weight) is not None:
            self.typical_weight_ = float(np.average(weights, weights=weights / weights.max()))
            batch = batch.take(np.flatnonzero(weights))
        self.scale_ = self.projection_ = self.projection_gradient_ = None
        if self.rule == "gmlvq":
            rank = min(self.n_features_in_, _AUTO_RANK if self.rank == "auto" else int(self.rank))
            self.scale_, self.projection_ = start_metric(
                self._tame(batch), rank, self.seed_, self.n_jobs
            )
            self.projection_gradient_ = np.zeros_like(self.projection_)
        else:
            require_squarable(batch.X)
        if isinstance(self.init, str):
            self.weights_, self.counts_ = seed_classes(
                batch, sizes, self.seed_, self.scale_, self.n_jobs
            )
        else:
            given = given_prototypes(self.init, int(sizes.sum()), self.n_features_in_)
            self.weights_ = as_floats(given, "init", dtype=float_dtype(batch.X)).copy()
            self.counts_ = np.full(len(given), kernels.SETTLED)
        rows = self._tame(batch).sample(1000, seed=0).with_weight().X
        deviations = measure_columns(Batch(self._in_metric(rows))).deviation
        self.spread_ = float(deviations @ deviations)

    def _run_epochs(self, batch: Batch, n_epochs: int) -> None:
        # These seeds already are the means of all the rows, so the rule applies from the start.
        self.counts_[self.counts_ > 0] = self.counts_[self.counts_ > 0].clip(kernels.SETTLED)
        is_auto = isinstance(self.init, str) and isinstance(self.learning_rate, str)
        sample = self._tame(batch).sample(_ROWS_FOR_SWAPS, self.seed_).with_weight()
        if is_auto:
            self._relocate(sample)
        self._ready_first_width = self._width()
        super()._run_epochs(batch, n_epochs)
        if is_auto:
            self._relocate(sample)
        self._prepare()
        self.confidence_ = best_confidence(self._logits(self._in_metric(sample.X)), sample)

    def _relocate(self, sample: Batch) -> None:
        is_used = self.counts_ > 0
        self.weights_ = relocate(
            self.weights_, self.unit_classes_, is_used, sample, self._in_metric
        )

    def _width(self) -> float:
        """Return the largest squared distance of a prototype from the mean of them all."""
        offsets = self._in_metric(self.weights_ - self.weights_.mean(axis=0, dtype=np.float64))
        return float(np.vecdot(offsets, offsets).max())

    def _auto_epochs(self, batch: Batch) -> int:
        steps = self._stream_horizon()
        return int(np.clip(-(-steps // batch.n_rows), 3, 100))

    def _stream_horizon(self) -> int:
        return max(1500 * len(self.weights_), 60_000 if self.rule_ == "gmlvq" else 10_000)

    def _auto_rate(self) -> schedules.Schedule:
        start = _START_RATES[self.rule_]
        if self.rule_ == "lvq2.1":
            # Its prototypes drift apart for as long as it learns, so the rate must never level off.
            return schedules.inverse_time(start, start / 1e9, 10**10 * len(self.weights_))
        # A longer fit takes shorter steps, and not more of the same length: prototypes would stray.
        start *= min(1, self._stream_horizon() / self.horizon_)
        return schedules.exponential(start, start / 50)

    def _steepness(self) -> float:
        if self.steepness != "auto":
            return float(self.steepness)
        # Under a gentler loss, rows far from a border also wear down the irrelevant features.
        return 10.0 if self.rule_ == "gmlvq" else 14.0

    def _step_work(self, batch: Batch) -> float:
        return 200.0 + self.weights_.size + 8 * np.size(self.projection_)

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        order, n_units = batch.order[start:stop], len(self.weights_)
        shares = np.ones(len(order)) if batch.sample_weight is None else batch.sample_weight[order]
        rates, shares = self._rates(len(order)), shares / self.typical_weight_
        lesson = kernels.Lesson(batch.X, batch.y, order, rates, shares, self.n_steps_)
        bounds = self.unit_classes_.searchsorted(np.arange(len(self.classes_) + 1))
        census = kernels.Census(
            bounds, read_only(self.unit_classes_), self.counts_, self.last_seen_, self.gaps_
        )
        rule = kernels.Rule(
            kernels.RULES.index(self.rule_),
            self._steepness(),
            float((1 - self.window) / (1 + self.window)) ** 2,
            float(self.epsilon),
            isinstance(self.learning_rate, str),
            _LEASH * self.spread_
            if isinstance(self.learning_rate, str) and self.spread_
            else np.inf,
        )
        if self.projection_ is None:
            columns = online.to_columns(self.weights_)
            winner = kernels.learn(
                columns, census, rule, lesson, batch.tally, online.scratch(columns)
            )
            self.weights_ = online.from_columns(columns, n_units)
        else:
            metric = self.projection_, self.projection_gradient_, self.scale_
            images = online.to_columns(np.zeros((n_units, len(self.projection_))))
            scratch = kernels.projection_scratch(images, self.projection_)
            winner = kernels.learn_with_projection(
                self.weights_, *metric, images, census, rule, lesson, batch.tally, scratch
            )
        batch.notes.update(winner=winner, learning_rate=float(rates[-1]))

    def _check_slice(self) -> None:
        # Runaway prototypes stop where their distances overflow, before they do so themselves.
        if not 4 * float(np.vdot(self.weights_, self.weights_)) < float(
            np.finfo(self.weights_.dtype).max
        ):
            raise DivergenceError(
                "Training diverged: distances to the prototypes overflow. Lower learning_rate, "
                "or leave it at 'auto'; if the data itself is that large, rescale it."
            )

    def _end_epoch(self, batch: Batch) -> tuple[float, ...]:
        limit = _RUNAWAY * max(self.spread_, self._ready_first_width)
        if not isinstance(self.learning_rate, str) and 0 < limit < self._width():
            raise DivergenceError(
                "Training diverged: the prototypes lie a thousand times as far apart as the rows. "
                + self._explain_divergence()
            )
        return tuple(batch.tally[:2] / batch.tally[2])

    def _prepare(self) -> None:
        self._ready_units: Array = np.flatnonzero(self.counts_ > 0)
        points = self._in_metric(self.weights_[self._ready_units])
        self._ready_codes = self.unit_classes_[self._ready_units]
        self._ready_search = Nearest(points)

    def _check_consistency(self) -> None:
        codes, n_classes = self.unit_classes_, len(self.classes_)
        if (np.diff(codes) < 0).any() or len(np.unique(codes)) != n_classes:
            raise ValueError("unit_classes_ must hold every class, in order.")
        if (self.counts_ < 0).any() or not self.counts_.any():
            raise ValueError("counts_ must not be negative, nor all zero.")
        metric = self.scale_, self.projection_, self.projection_gradient_
        if any((part is None) == (self.rule_ == "gmlvq") for part in metric):
            raise ValueError("projection_ and scale_ belong to rule 'gmlvq', and to no other.")
        if self.scale_ is not None and not ((self.scale_ > 0).all() and self.projection_.any()):
            raise ValueError("scale_ must be positive, and projection_ not zero.")
        if self.warmup_X_ is not None:
            labels = np.asarray(self.warmup_y_)
            is_typed = self.warmup_X_.dtype == self.weights_.dtype and labels.dtype == np.int64
            if not is_typed or labels.ndim != 1 or ((labels < 0) | (labels >= n_classes)).any():
                raise ValueError("warmup_X_ and warmup_y_ must be rows and their classes' places.")
