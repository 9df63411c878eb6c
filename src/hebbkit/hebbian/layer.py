"""A layer of units that learns by any local rule."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import rules, schedules
from hebbkit._base import params, wild
from hebbkit._data.rows import Rows
from hebbkit._base.blockwise import answer_floats, as_floats_or_bytes, float_dtype
from hebbkit._core.exposed import fitted_property
from hebbkit._data.checks import as_floats, check_matrix, check_rows, check_same_length, first_place
from hebbkit._core.rowwise import rowwise
from hebbkit._base.learner import Learner, LearningRate
from hebbkit._schema.record import Tensor
from hebbkit._core.traits import Traits
from hebbkit._core.transformer import Transformer
from hebbkit._engine import plasticity, random
from hebbkit._engine.arrays import Array, require_memory
from hebbkit.hebbian._trial import out_of_bounds, try_rule

_ACTIVATION = params.one_of(*plasticity.ACTIVATIONS)
_INIT = params.one_of("random", "small", "sample", "direction", "zeros")
_PREFIX = "rule__"
_MOST_AUTO_EPOCHS = 500
# Limits on the named numbers of the built-in rules.
_LIMITS = {
    "weight_decay": params.number(0),
    "memory": params.number(1),
    "rank": params.integer(1),
    "repulsion": params.number(0, below=1),
    "power": params.number(2),
}


class HebbianLayer(Transformer, Learner):
    r"""Units :math:`y = f(W (x - \bar x))` whose weights follow the activity at their two ends.

    Parameters
    ----------
    n_units : int
    rule : str or function
        "sanger" (a streaming PCA), "oja", "hebb", "covariance", "anti_hebb", "bcm", "instar",
        "outstar" or "krotov", all in `hebbkit.rules`; or a function written with `hebbkit.rule`.
    rule_params : dict, optional
        Values for the rule's named numbers. ``set_params(rule__memory=20)`` sets one too.
    learning_rate : "auto", float, schedule or function of the step
        Any but "auto" applies the rule's formula as it stands. "auto" follows the data's scale and
        shortens the step for a row that is far out.
    n_epochs : "auto" or int
        "auto" shows at least 60,000 rows, and 200 for each unit, in at most 500 epochs.
    batch_size : int
        Rows whose outputs are computed together, from the same weights. It speeds up large layers.
    activation : {"auto", "linear", "relu", "tanh", "logistic", "winner"}
        "winner" is 1 for the unit whose weights make the smallest angle with the input, else 0.
    center : "auto" or bool
        Subtract the mean from the input. The mean goes on following a stream.
    normalize : "auto" or bool
        Scale each unit's weights to length 1 after each row. "auto" does so for rules that grow
        without bound, unless ``learning_rate`` or ``rule_params`` is set.
    supervised : "auto" or bool
        Hold the outputs at the rows of y while learning; the units are then linear by default.
        "auto" does so for the outstar rule, if y is given.
    init : {"auto", "random", "small", "sample", "direction", "zeros"} or array
        Random vectors of length 1; positive ones with outputs of about 1; rows of X; or those rows
        at length 1.
    shuffle, random_state, n_jobs, verbose
        As in all models.

    Attributes
    ----------
    weights_ : array of shape (units, features)
    mean_ : array of shape (features,), zero without centring
    bias_ : array of shape (units,), which is ``-weights_ @ mean_``
    state_ : a layer rule's own state
    history_ : the mean of the summed squared outputs, ``history_["power"]``, in each epoch

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 5, 2]
    >>> abs(HebbianLayer(2, random_state=0).fit(rows).weights_).round(1)
    array([[0., 1., 0.],
           [0., 0., 1.]])
    """

    _traits = Traits(answer="transform", may_take_targets=True)
    _params = {
        "n_units": params.integer(1),
        "rule": params.one_of(*rules.BUILT_IN) | params.Allowed("a function", inspect.isfunction),
        "rule_params": params.instance("a dict", dict) | params.NONE,
        "batch_size": params.integer(1),
        "activation": params.AUTO | _ACTIVATION,
        "center": params.AUTO | params.FLAG,
        "normalize": params.AUTO | params.FLAG,
        "supervised": params.AUTO | params.FLAG,
        "init": params.AUTO | _INIT | params.ARRAY,
    }
    _state = {
        # The name of the rule to which state_, the activation and the centring belong.
        "rule_": params.instance("a string", str),
        "weights_": Tensor("float", "units features", in_place=True),
        "state_": Tensor("float", "units ...", in_place=True),
        "mean_": Tensor("float64", "features", in_place=True),
        "activation_": _ACTIVATION,
        "supervised_": params.FLAG,
        # The rows behind mean_; 0 without centring.
        "n_rows_seen_": params.integer(0),
        # The root mean square length of the inputs.
        "scale_": params.number(above=0),
    }
    _history_columns = ("power",)

    rule_: str
    weights_: Array

    def __init__(
        self,
        n_units: int = 1,
        rule: str | Callable[..., Any] = "sanger",
        *,
        rule_params: dict[str, float] | None = None,
        learning_rate: LearningRate = "auto",
        n_epochs: int | str = "auto",
        batch_size: int = 1,
        activation: str = "auto",
        center: bool | str = "auto",
        normalize: bool | str = "auto",
        supervised: bool | str = "auto",
        init: Any = "auto",
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_units = n_units
        self.rule = rule
        self.rule_params = rule_params
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.activation = activation
        self.center = center
        self.normalize = normalize
        self.supervised = supervised
        self.init = init
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn the weights afresh. y is used only if ``supervised``."""
        return self._learn(X, y, partial=False)

    def partial_fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from each row once, going on with the schedule and the same rule."""
        return self._learn(X, y, partial=True)

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Return the units' outputs."""
        self._require_fitted()
        X = check_rows(self, X)
        dtype = float_dtype(X)
        weights, mean = self.weights_.astype(dtype, copy=False), self.mean_.astype(dtype)
        activation = plasticity.ACTIVATIONS[self.activation_]
        lengths = np.linalg.norm(weights, axis=1) if activation == plasticity.WINNER else mean[:0]

        def respond(rows: Array) -> Array:
            outputs: Array = (rows - mean if self.n_rows_seen_ else rows) @ weights.T
            if activation != plasticity.LINEAR:
                plasticity.activate_rows(outputs, activation, lengths)
            return outputs

        return answer_floats(respond, X, weights.size, self.n_jobs)

    @rowwise
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Return the inputs nearest the mean that give these outputs; for a winner, its weights."""
        self._require_fitted()
        if self.activation_ not in ("linear", "winner"):
            raise ValueError(f"The outputs of {self.activation_} units cannot be inverted.")
        outputs = as_floats(check_matrix(X, "X", len(self.weights_)))
        back = self.weights_ if self.activation_ == "winner" else np.linalg.pinv(self.weights_).T
        return (outputs @ back + self.mean_).astype(outputs.dtype, copy=False)

    @fitted_property
    def bias_(self) -> Array:
        """What centring adds to each unit's summed input."""
        return 0.0 - self.weights_ @ self.mean_

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if ``deep``, the rule's named numbers too, as ``rule__name``."""
        found: dict[str, Any] = super().get_params(deep)
        if deep and all(
            self._params[name].accepts(found[name]) for name in ("rule", "rule_params")
        ):
            found |= {_PREFIX + name: value for name, value in self._named_numbers().items()}
        return found

    def set_params(self, **values: Any) -> Self:
        """Set parameters. ``rule__name`` goes into a copy of ``rule_params``."""
        numbers = {key: values.pop(key) for key in list(values) if key.startswith(_PREFIX)}
        super().set_params(**values)
        known = self.get_params() if numbers else {}
        for key, value in numbers.items():
            if key not in known:
                raise ValueError(f"The rule has no named number {key.removeprefix(_PREFIX)!r}.")
            if value is not known[key]:
                self.rule_params = {**(self.rule_params or {}), key.removeprefix(_PREFIX): value}
        return self

    @property
    def _function(self) -> Any:
        function = rules.BUILT_IN[self.rule] if isinstance(self.rule, str) else self.rule
        is_plain = self.activation in ("auto", "linear") and self.supervised in ("auto", False)
        if function is rules.sanger and self.learning_rate == "auto" and is_plain:
            return rules.self_scaling_sanger
        return function

    @property
    def _is_built_in(self) -> bool:
        return bool(self._function.__module__ == rules.__name__)

    @property
    def _rule_name(self) -> str:
        if isinstance(self.rule, str):
            return self.rule
        return self.rule.__name__ if self._is_built_in else f"custom {self.rule.__name__}"

    def _setting(self, name: str) -> Any:
        value = getattr(self, name)
        is_auto = isinstance(value, str) and value == "auto"
        return getattr(rules.traits_of(self._function), name) if is_auto else value

    def _named_numbers(self) -> dict[str, Any]:
        return rules.traits_of(self._function).numbers | (self.rule_params or {})

    def _check_params(self) -> None:
        super()._check_params()
        declared = rules.traits_of(self._function).numbers
        for name, value in self._named_numbers().items():
            if name not in declared:
                raise ValueError(f"rule_params has {name!r}, but the rule takes {list(declared)}.")
            allowed = _LIMITS[name] if self._is_built_in else params.number()
            allowed.check(f"rule_params[{name!r}]", value)

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        X = check_rows(self, X, reset=reset)
        dtype = float_dtype(X) if reset else self.weights_.dtype
        X = as_floats_or_bytes(X, dtype)
        if not reset and self.n_units != len(self.weights_):
            raise ValueError("n_units changed since training began. Call fit again.")
        if not reset and self._rule_name != self.rule_:
            raise ValueError(
                f"rule changed from {self.rule_!r} to {self._rule_name!r}. Call fit again; "
                "init=weights_ keeps the weights."
            )
        if self._function is rules.outstar and X.min() < 0:
            raise ValueError(
                f"Negative values in data: X has one at {first_place(X < 0)[1]}, and the outstar "
                "rule needs activities of 0 or more."
            )
        if reset:
            is_taught = self._function is rules.outstar and y is not None
            self.supervised_ = is_taught if self.supervised == "auto" else bool(self.supervised)
        if not self.supervised_:
            return Rows(X)
        if y is None:
            raise ValueError(
                "A supervised layer requires y to be passed, but the target y is None."
            )
        y, width = np.asanyarray(y), self.n_units
        Y = as_floats(check_matrix(y[:, None] if y.ndim == 1 else y, "y", width), "y", dtype=dtype)
        check_same_length(X, Y, "y")
        return Rows(X, Y)

    def _tolerance(self) -> wild.Tolerance | None:
        return (
            wild.OF_DENSITIES._replace(is_isotropic=True) if self.learning_rate == "auto" else None
        )

    def _initialise(self, batch: Rows) -> None:
        shape, dtype = (int(self.n_units), self.n_features_in_), float_dtype(batch.X)
        require_memory(32.0 * shape[0] * shape[1], f"{shape[0]:,} units")
        if self._function in (rules.sanger, rules.self_scaling_sanger) and shape[0] > shape[1]:
            raise ValueError(
                f"n_units is {shape[0]}, but n_features={shape[1]} gives no more principal axes."
            )
        mean, deviation = self._measure(batch)[:2]
        is_centred = self._setting("center")
        self.mean_, self.n_rows_seen_ = mean * is_centred, batch.n_rows * int(is_centred)
        self.scale_ = float(np.linalg.norm(np.hypot(deviation, mean - self.mean_))) or 1.0
        is_linear = self.supervised_ and self.activation == "auto"
        self.activation_ = "linear" if is_linear else self._setting("activation")
        self.weights_ = np.array(self._starting_weights(self._tame(batch), shape), dtype, order="C")
        self.rule_, self.state_ = self._rule_name, np.zeros(self._state_shape(), dtype)

    def _state_shape(self) -> tuple[int, ...]:
        return self.weights_.shape[
            : 2 if rules.traits_of(self._function).state == "synapses" else 1
        ]

    def _starting_weights(self, batch: Rows, shape: tuple[int, int]) -> Array:
        is_auto = isinstance(self.init, str) and self.init == "auto"
        init = "zeros" if self.supervised_ and is_auto else self._setting("init")
        if not isinstance(init, str):
            weights = as_floats(check_matrix(np.atleast_2d(init), "init", shape[1]), "init")
            if len(weights) != shape[0]:
                raise ValueError(f"init has {len(weights)} rows, but n_units is {shape[0]}.")
            return weights
        rng = random.generator(self.seed_, 1)
        weights = rng.standard_normal(shape)
        if init in ("sample", "direction"):
            rows = rng.permutation(batch.sample(shape[0], self.seed_).with_weight().X) - self.mean_
            weights = np.resize(rows, shape) + 1e-3 * self.scale_ / np.sqrt(shape[1]) * weights
        if init == "small":
            weights += np.sign(
                batch.sample(1000, self.seed_).with_weight().X.mean(axis=0) - self.mean_
            )
        if init != "sample":
            weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        return weights * {"zeros": 0, "small": 1 / self.scale_}.get(init, 1) + 0.0

    def _count_warmup_rows(self) -> int:
        reads_rows = self.learning_rate == "auto" or isinstance(self.init, str) or self.n_rows_seen_
        return max(256, len(self.weights_)) if reads_rows else 0

    def _rows_to_show(self) -> int:
        return max(60_000, 200 * len(self.weights_))

    def _auto_epochs(self, batch: Rows) -> int:
        return min(-(-self._rows_to_show() // batch.n_rows), _MOST_AUTO_EPOCHS)

    def _stream_horizon(self) -> int:
        return -(-self._rows_to_show() // (3 * self.batch_size))

    def _auto_rate(self) -> schedules.Schedule:
        traits = rules.traits_of(self._function)
        # All rows of a batch answer the same weights, so their pulls on one unit add up. Units
        # that start at rows of the data compete, and share the batch between them.
        n_sharing = len(self.weights_) / 8 if traits.init in ("sample", "direction") else 1
        most = max(n_sharing, 1) / self.batch_size
        start, end = (min(rate, most) / self.scale_**traits.degree for rate in traits.rates)
        return schedules.exponential(start, end)

    def _count_steps(self, batch: Rows) -> int:
        return -(-batch.n_rows // self.batch_size)

    def _step_work(self, batch: Rows) -> float:
        return self.batch_size * (3 * self.weights_.size + 256)

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        function, traits = self._function, rules.traits_of(self._function)
        if self.state_.shape != self._state_shape():
            raise ValueError(
                "The rule's state has another shape than when it was fitted. Call fit."
            )
        size, dtype = min(int(self.batch_size), batch.n_rows), self.weights_.dtype
        rows = batch.order[start * size : stop * size]
        pre, post = (np.empty((size, length), dtype) for length in self.weights_.shape[::-1])
        output, lengths = np.ones((2, len(self.weights_)), dtype)
        layer = plasticity.Layer(self.weights_, self.state_, self.mean_, pre, post, output, lengths)
        numbers = tuple(map(dtype.type, self._named_numbers().values()))
        if not self._is_built_in:
            function = plasticity.compiled_rule(function, traits.layer)
            if not start:
                try_rule(function, traits.layer, layer, numbers)
        is_auto = self.learning_rate == "auto"
        normalise = self.normalize
        if normalise == "auto":
            normalise = (
                traits.normalize and is_auto and not self.rule_params and not self.supervised_
            )
        regime = plasticity.Regime(
            activation=plasticity.ACTIVATIONS[self.activation_],
            normalise=bool(normalise),
            n_rows_seen=self.n_rows_seen_ * batch.is_stream,
            degree=float(traits.degree * is_auto),
            batch_size=size,
            seed=self.seed_,
            first_step=self.n_steps_,
        )
        train, rates = plasticity.trainer(function, traits.layer), self._rates(stop - start)
        if batch.is_stream and is_auto:
            # A stream has no last step at which to come to rest.
            rates = np.maximum(rates, self._auto_rate().start / 50)
        shares = np.ones(len(rows)) if batch.sample_weight is None else batch.sample_weight[rows]
        try:
            train(batch.X, batch.y, rows, shares, rates, layer, regime, numbers, batch.tally)
        except IndexError:
            raise out_of_bounds(self._function) from None
        self.n_rows_seen_ += len(rows) if regime.n_rows_seen else 0
        batch.notes["output"] = layer.output

    def _explain_divergence(self) -> str:
        return "Lower learning_rate, give the rule a weight decay, or set normalize=True."

    def _check_consistency(self) -> None:
        if not self.weights_.size or self.state_.dtype != self.weights_.dtype:
            raise ValueError("weights_ is empty, or differs from state_ in dtype.")
        if self.warmup_y_ is not None and self.warmup_y_.shape[1:] != self.weights_.shape[:1]:
            raise ValueError("warmup_y_ does not have a column for each unit.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.positive_only = self.rule in ("outstar", rules.outstar)
        return tags
