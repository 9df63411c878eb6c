"""A layer of units that learns by any local rule."""

from __future__ import annotations

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import rules
from hebbkit._core.exposed import Exposed
from hebbkit._core.rowwise import rowwise
from hebbkit._core.traits import ModelTraits
from hebbkit._core.transformer import Transformer
from hebbkit._data.checks import as_floats, check_matrix, first_place
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, read_only
from hebbkit._ops import Totals, bands, local_rules, wild
from hebbkit._ops.batch_ops import BatchOps
from hebbkit._ops.rule_traits import RuleFunction, traits_of
from hebbkit._schema import params
from hebbkit._schema.params import LearningRate, RandomState
from hebbkit._train.loop import Run
from hebbkit._train.state import Progress
from hebbkit._train.steps import Update
from hebbkit._train.warmup import WARMUP_ROWS
from hebbkit.hebbian import _modulators, _settings
from hebbkit.hebbian._layer_steps import LayerState, batch_steps, respond, row_steps, start_layer
from hebbkit.hebbian._rule_params import RuledModel
from hebbkit.hebbian._settings import LayerSettings
from hebbkit.hebbian._synapses import ACTIVATION, ADVICE, INIT, Plasticity

_MOST_AUTO_EPOCHS = 500


@dataclass(eq=False, repr=False)
class HebbianLayer(Transformer, RuledModel[LayerState]):
    r"""Units :math:`y = f(W (x - \bar x))` whose weights follow the activity at their two ends.

    Parameters
    ----------
    n_units : int
    rule : str or function
        "sanger" (a streaming PCA), "oja", "hebb", "covariance", "anti_hebb", "bcm", "instar",
        "outstar", "krotov", "softhebb", "foldiak" or "similarity_matching", all in
        `hebbkit.rules`; or a function written with `hebbkit.rule`.
    rule_params : dict, optional
        Values for the rule's named numbers. ``set_params(rule__memory=20)`` sets one too.
    learning_rate : "auto", float, schedule or function of the step
        Any but "auto" applies the rule's formula as it stands. "auto" follows the data's scale and
        shortens the step for a row that is far out.
    n_epochs : "auto" or int
        "auto" shows at least 60,000 rows, and 200 for each unit, in at most 500 epochs.
    batch_size : "auto" or int
        Rows that meet the same weights. Their changes are summed, by matrix products on all cores
        where the rule allows that. "auto" is 1, but for the rules that are written for batches.
    activation : {"auto", "linear", "relu", "tanh", "logistic", "winner", "triangle"}
        "winner" is 1 for the unit whose weights make the smallest angle with the input, else 0.
        "triangle" is the ReLU of a unit's summed input less the mean of all units'.
    center : "auto" or bool
        Subtract the mean from the input. The mean goes on following a stream.
    normalize : "auto" or bool
        Scale each unit's weights to length 1 after each step. "auto" does so if your own rule
        asks for it, and for a built-in rule that grows without bound, unless ``learning_rate`` or
        ``rule_params`` is set.
    supervised : "auto" or bool
        Hold the outputs at the rows of y while learning; the units are then linear by default.
        "auto" does so for the outstar rule, if y is given.
    init : {"auto", "random", "long", "small", "sample", "direction", "zeros"} or array
        Random vectors of length 1, or about 25; positive ones with outputs of about 1; rows of X;
        or those rows at length 1.
    shuffle : "auto" or bool
        "auto" keeps the rows in order only for a rule with eligibility traces.
    random_state, n_jobs, verbose
        As in all models.

    Attributes
    ----------
    weights_ : array of shape (units, features)
    mean_ : array of shape (features,), zero without centring
    bias_ : array of shape (units,), which is ``-weights_ @ mean_``
    state_ : a layer rule's own state
    lateral_, eligibility_ : arrays of shape (units, units) and (units, features)
        None unless the rule asks for them.
    history_ : the mean of the summed squared outputs, ``history_["power"]``, in each epoch

    Notes
    -----
    The automatic rate divides by the inputs' typical size. It gives each of Sanger's units a rate
    of its own, and lets it respond only to what the earlier units leave unexplained, which has the
    same fixed points. SoftHebb, Földiák's rule and similarity matching then measure their summed
    inputs against the size of the data. The rules whose weights it holds at length 1 are "hebb",
    "covariance" and "anti_hebb".

    In a stream, the automatic rate falls no lower than a 50th of its start, and the mean is that of
    about the last 5,000 rows. Weights that overflow raise an error.

    In a batch, the step is shortened if the summed decay would take away more than a whole weight.
    A row that the automatic rate would discount by over half is left out.

    For "krotov" with a ``power`` above 2, ``weights_`` holds the effective synapses w, and not v,
    so that the outputs are still a plain product.

    References
    ----------
    Oja (1982). A simplified neuron model as a principal component analyzer. *Journal of
    Mathematical Biology* 15, 267-273.

    Sanger (1989). Optimal unsupervised learning in a single-layer linear feedforward neural
    network. *Neural Networks* 2, 459-473.

    Bienenstock, Cooper and Munro (1982). Theory for the development of neuron selectivity.
    *Journal of Neuroscience* 2, 32-48.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 5, 2]
    >>> abs(HebbianLayer(2, random_state=0).fit(rows).weights_).round(1)
    array([[0., 1., 0.],
           [0., 0., 1.]])
    """

    n_units: int = 1
    rule: str | RuleFunction = "sanger"
    _: KW_ONLY
    rule_params: dict[str, float] | None = None
    learning_rate: LearningRate = "auto"
    n_epochs: int | str = "auto"
    batch_size: int | str = "auto"
    activation: str = "auto"
    center: bool | str = "auto"
    normalize: bool | str = "auto"
    supervised: bool | str = "auto"
    init: str | ArrayLike = "auto"
    shuffle: bool | str = "auto"
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool = False

    _state_type = LayerState
    _traits = ModelTraits(answer="transform", may_take_targets=True)
    _params = {
        "n_units": params.integer(1),
        "batch_size": params.AUTO | params.integer(1),
        "activation": params.AUTO | ACTIVATION,
        "shuffle": params.AUTO | params.FLAG,
        "center": params.AUTO | params.FLAG,
        "normalize": params.AUTO | params.FLAG,
        "supervised": params.AUTO | params.FLAG,
        "init": params.AUTO | INIT | params.ARRAY,
    }
    _fixed_params = ("n_units",)
    _scores = ("power",)

    weights_ = Exposed[Array]()
    mean_ = Exposed[Array]()
    bias_ = Exposed[Array]()
    state_ = Exposed[Array]()
    lateral_ = Exposed[Array | None]()
    eligibility_ = Exposed[Array | None]()

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, modulator: ArrayLike | None = None
    ) -> Self:
        """Learn the weights afresh. y is used only if ``supervised``.

        ``modulator`` is a third factor, such as a reward, for a rule with a parameter of that name.
        It is a number, or has one for each row, or has the shape (rows, units).
        """
        return self._learn(self._data(X, y, modulator, None), partial=False)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike | None = None, modulator: ArrayLike | None = None
    ) -> Self:
        """Learn from each row once, going on with the schedule, the traces and the same rule."""
        state = self._fitted and self._fitted.state
        return self._learn(self._data(X, y, modulator, state), partial=True)

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Give the units' outputs.

        Returns
        -------
        array of shape (rows, units)
        """
        (domain, progress, layer), rule, numbers = self._require_fitted(), None, {}
        if layer.has_forward:
            self._check_params()
            self._require_fixed_params(layer)
            rule, numbers = self._function, _settings.named_numbers(self.rule, self.rule_params)
        draws = progress.seed, progress.n_steps
        return respond(layer, domain.read_rows(X), rule, numbers, draws, self._ops)

    @rowwise
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Find the inputs nearest the mean that give these outputs; for a winner, its weights.

        Returns
        -------
        array of shape (rows, features)
        """
        layer = self._state
        if layer.has_forward:
            raise ValueError("The outputs of a forward function cannot be inverted.")
        if layer.activation not in ("linear", "winner"):
            raise ValueError(f"The outputs of {layer.activation} units cannot be inverted.")
        outputs = as_floats(check_matrix(X, "X", layer.n_units))
        back = layer.weights if layer.activation == "winner" else np.linalg.pinv(layer.weights).T
        return (outputs @ back + layer.mean).astype(outputs.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return self._state.n_units

    def _require_fixed_params(self, state: LayerState) -> None:
        super()._require_fixed_params(state)
        state.require_made_by(self._function, _settings.name_of(self.rule))

    def _resolve(self, *, is_supervised: bool) -> LayerSettings:
        return _settings.resolve(
            self.rule,
            self.rule_params,
            has_auto_rate=self.learning_rate == "auto",
            is_supervised=is_supervised,
            activation=self.activation,
            center=self.center,
            normalize=self.normalize,
            init=self.init,
        )

    def _is_supervised(self, y: Any, state: LayerState | None) -> bool:
        if state is not None:
            return state.supervised
        if self.supervised == "auto":
            return self._function is rules.outstar and y is not None
        return bool(self.supervised)

    def _data(self, X: Any, y: Any, modulator: Any, state: LayerState | None) -> Data:
        """Return the arguments of ``fit``, with the modulator as a part of y."""
        self._check_params()
        traits, name = traits_of(self._function), self._function.__name__
        if not (is_supervised := self._is_supervised(y, state)):
            y = None
        elif y is None:
            raise ValueError(
                "A supervised layer requires y to be passed, but the target y is None."
            )
        if is_supervised and "post" not in traits.needs:
            raise ValueError(f"The rule {name} does not read post, so it cannot be supervised.")
        return Data(X, _modulators.joined(self._function, X, y, modulator, int(self.n_units)))

    def _read(self, data: Data, domain: Domain, state: LayerState | None) -> Rows:
        X, n_units = domain.read_floats(data.X), int(self.n_units)
        if self._function is rules.outstar and X.min() < 0:
            raise ValueError(
                f"Negative values in data: X has one at {first_place(X < 0)[1]}, and the outstar "
                "rule needs activities of 0 or more."
            )
        if data.y is None:
            return Rows(X)
        if not self._is_supervised(data.y, state):
            return Rows(X, _modulators.read(X, data.y, domain.dtype))
        domain.n_outputs = n_units
        if not traits_of(self._function).takes_modulator or np.shape(data.y)[1:] <= (n_units,):
            return Rows(X, domain.read_targets(X, data.y, domain.dtype))
        y = np.asarray(data.y)
        targets = domain.read_targets(X, y[:, :n_units], domain.dtype)
        modulator = _modulators.read(X, y[:, n_units:], domain.dtype)
        return Rows(X, read_only(np.hstack([targets, modulator])))

    def _new_run(self, domain: Domain, progress: Progress, rows: Rows, partial: bool) -> Run:
        run = super()._new_run(domain, progress, rows, partial)
        if self.shuffle == "auto":
            run.shuffle = "eligibility" not in traits_of(self._function).needs
        return run

    def _tolerance(self) -> wild.Tolerance | None:
        has_auto_rate = self.learning_rate == "auto"
        return wild.OF_DENSITIES._replace(is_isotropic=True) if has_auto_rate else None

    def _restart(self, state: LayerState) -> bands.Restart | None:
        # The centre follows the rows far more slowly than the weights turn towards their shift.
        return bands.Restart(0.5) if self.learning_rate == "auto" else None

    def _start(self, rows: Rows, run: Run) -> LayerState:
        settings = self._resolve(is_supervised=run.domain.n_outputs > 0)
        return start_layer(rows, run, int(self.n_units), settings)

    def _train(self, state: LayerState, rows: Rows, run: Run) -> None:
        settings = self._resolve(is_supervised=state.supervised)
        traits = traits_of(settings.function)
        size = traits.batch_size if self.batch_size == "auto" else int(self.batch_size)
        modulator = state.signals(rows.in_memory().y).modulator if traits.takes_modulator else None
        ops = BatchOps(self.n_jobs)
        rule = Plasticity.of(settings, state, self.learning_rate, size, modulator, run, ops)
        apply = functools.partial(
            batch_steps if rule.batch else row_steps, rule=rule, follows_mean=run.is_stream
        )
        work = size * (3 * state.weights.size + 256) + 100_000 * (rule.batch is not None)
        update = Update(apply, work, size, local_rules.TOTALS, advice=ADVICE)
        n_shown = max(60_000, 200 * state.n_units)
        if run.is_stream:
            reads_rows = self.learning_rate == "auto" or isinstance(self.init, str)
            n_kept = max(WARMUP_ROWS, state.n_units) if reads_rows or state.n_rows_seen else 0
            run.stream(state, rows, update, horizon=-(-n_shown // (3 * size)), warmup_rows=n_kept)
            return

        def summarise(state: LayerState, totals: Totals) -> dict[str, float]:
            return {"power": totals["power"] / rows.n_rows}

        n_epochs = min(-(-n_shown // rows.n_rows), _MOST_AUTO_EPOCHS)
        run.epochs(state, rows, update, auto_epochs=n_epochs, summarise=summarise)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.rule in ("outstar", rules.outstar)
        return tags
