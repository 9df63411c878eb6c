"""A convolutional layer that learns its filters by any local rule."""

from __future__ import annotations

import functools
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import rules
from hebbkit._core.exposed import Exposed
from hebbkit._core.pictures import picturewise
from hebbkit._core.traits import ModelTraits
from hebbkit._core.transformer import Transformer
from hebbkit._data.checks import check_on_device
from hebbkit._data.device_matrix import DeviceMatrix
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._ops import Totals, local_rules
from hebbkit._ops.batch_ops import batch_ops_on
from hebbkit._ops.batch_rules import Units
from hebbkit._ops.convolution import Window
from hebbkit._ops.rule_traits import RuleFunction, traits_of
from hebbkit._schema import params
from hebbkit._schema.params import LearningRate, RandomState
from hebbkit._train.loop import Run
from hebbkit._train.steps import Update
from hebbkit.hebbian import _conv_steps, _modulators, _settings
from hebbkit.hebbian._conv_steps import PADDING, ConvState, Readout
from hebbkit.hebbian._rule_params import RULE, RuledModel
from hebbkit.hebbian._settings import LayerSettings
from hebbkit.hebbian._synapses import ACTIVATION, ADVICE, INIT, Plasticity

# An automatic fit takes at least so many steps, unless they cost more multiply-adds than this.
_AUTO_STEPS, _AUTO_WORK = 2000, 1e12
_WARMUP_PICTURES = 32
_OF_LEARNING = ("learning_rate", "n_epochs", "batch_size", "normalize", "shuffle")


@dataclass(eq=False, repr=False)
class HebbianConv2d(Transformer, RuledModel[ConvState]):
    """Filters that learn from the patches of pictures, and turn pictures into feature maps.

    It standardises each channel, convolves, applies an activation and pools. Pictures have the
    shape (n, height, width) or (n, height, width, channels), and so have the maps, with a channel
    for each unit: layers stack in a ``Pipeline``. All arithmetic is in float32.

    Parameters
    ----------
    n_units, kernel_size : int
        The number of filters, and their height and width.
    rule : str, function or None
        Any rule that `HebbianLayer` takes, but for those with eligibility traces. None leaves the
        filters random, which is the baseline for any rule.
    rule_params : dict, optional
        Values for the rule's named numbers. ``set_params(rule__inverse_temperature=2)`` works too.
    learning_rate : "auto", float, schedule or function of the step
        It applies to the mean change over a step's patches, unless the rule rescales that.
    n_epochs : "auto" or int
        "auto" is 1, or as many more as make 2,000 steps, if those take only seconds.
    batch_size : int
        The pictures in a step. Of large ones, a step takes a random part of the patches.
    stride : int
    padding : {"same", "valid"}
        "same" mirrors each picture at its edges.
    standardize : bool
        Give each channel mean 0 and deviation 1, by the training pictures.
    activation : {"auto", "triangle", "relu", "linear", "tanh", "logistic", "winner"}
        Of the maps; a rule learns from its own. "auto" is "triangle", the ReLU of a response less
        the mean over the units, or else the outputs of the rule's forward function.
    power : float
        The activations are raised to it.
    pool : {"max", "mean"} or None
    pool_size, pool_stride : int
        Pooling divides the height and the width by ``pool_stride``, rounding down.
    flatten : bool
        Give a row for each picture, as a classifier takes it.
    normalize, init
        As in `HebbianLayer`. An array has the shape of ``weights_`` or of ``filters_``.
    shuffle, random_state, n_jobs, device, verbose
        As in all models.

    Attributes
    ----------
    filters_ : array of shape (units, kernel_size, kernel_size, channels)
    weights_ : the same, with a row for each unit
    mean_, deviation_ : arrays of shape (channels,)
    state_, lateral_ : as in `HebbianLayer`
    picture_shape_ : (height, width, channels) in training. `transform` takes other sizes too.
    history_ : the mean over patches of the summed squared outputs, as "power", in each epoch

    Notes
    -----
    Pictures may have any scale, if new ones keep to it. They may be a memory map or a Dask array,
    and with a ``device`` a tensor. ``activation``, ``power`` and ``pool`` shape only the maps, so
    you can change them after `fit`.

    Layers of 32 or more channels convolve by Winograd's method, which is exact to about five
    digits. In float32, SoftHebb passes over a rival whose share is under a ten-thousandth of the
    winner's.

    References
    ----------
    Journé, Garcia Rodriguez, Guo and Moraitis (2023). Hebbian deep learning without feedback.
    *International Conference on Learning Representations*.

    Examples
    --------
    >>> pictures = np.random.default_rng(0).random((20, 12, 12, 3))
    >>> HebbianConv2d(8, 3, n_epochs=1).fit_transform(pictures).shape
    (20, 6, 6, 8)
    """

    n_units: int = 96
    kernel_size: int = 5
    rule: str | RuleFunction | None = "softhebb"
    _: KW_ONLY
    rule_params: dict[str, float] | None = None
    learning_rate: LearningRate = "auto"
    n_epochs: int | str = "auto"
    batch_size: int = 10
    stride: int = 1
    padding: str = "same"
    standardize: bool = True
    activation: str = "auto"
    power: float = 1.0
    pool: str | None = "max"
    pool_size: int = 4
    pool_stride: int = 2
    flatten: bool = False
    normalize: bool | str = "auto"
    init: str | ArrayLike = "auto"
    shuffle: bool = True
    random_state: RandomState = None
    n_jobs: int | None = None
    device: params.Device = None
    verbose: bool = False

    _state_type = ConvState
    _traits = ModelTraits(weights="filters", answer="transform", takes_pictures=True)
    _params = {
        **dict.fromkeys(("n_units", "kernel_size", "batch_size", "stride"), params.integer(1)),
        **dict.fromkeys(("pool_size", "pool_stride"), params.integer(1)),
        **dict.fromkeys(("standardize", "flatten"), params.FLAG),
        "rule": RULE | params.NONE,
        "padding": PADDING,
        "activation": params.AUTO | ACTIVATION,
        "power": params.number(above=0),
        "pool": params.one_of("max", "mean", None),
        "normalize": params.AUTO | params.FLAG,
        "init": params.AUTO | INIT | params.ARRAY,
    }
    _fixed_params = ("n_units", "kernel_size", "stride", "padding")
    _scores = ("power",)

    filters_ = Exposed[Array]()
    weights_ = Exposed[Array]()
    mean_ = Exposed[Array]()
    deviation_ = Exposed[Array]()
    state_ = Exposed[Array]()
    lateral_ = Exposed[Array | None]()
    picture_shape_ = Exposed[tuple[int, ...]]("domain")

    def fit(self, X: ArrayLike, y: None = None, modulator: ArrayLike | None = None) -> Self:
        """Learn the filters afresh. A ``modulator`` holds for all the patches of its picture."""
        return self._learn(self._data(X, modulator), partial=False)

    def partial_fit(self, X: ArrayLike, y: None = None, modulator: ArrayLike | None = None) -> Self:
        """Learn from each of these pictures once."""
        return self._learn(self._data(X, modulator), partial=True)

    def fit_transform(self, X: Any, y: None = None, modulator: ArrayLike | None = None) -> Array:
        """Learn the filters afresh, and give the pictures' maps.

        Returns
        -------
        the same as `transform`
        """
        return self.fit(X, modulator=modulator).transform(X)

    @picturewise
    def transform(self, X: Any) -> Array:
        """Give the feature maps.

        Returns
        -------
        float32 array of shape (pictures, height, width, units), or with ``flatten`` a row for each
        """
        shape = len(X), *self._map_shape(X.shape[1:])
        if isinstance(X, np.ndarray):
            remedy = "Transform fewer pictures at a time, or pass a Dask array."
            require_memory(4.0 * math.prod(shape), "The feature maps", remedy)
            out = np.empty(shape, np.float32)
        else:
            with self._ops.working():
                check_on_device(DeviceMatrix(X.flatten(1)), allow_nan=False)
                out = X[:0].float().new_empty(shape)
        self._write_maps(X, out)
        return out.reshape(len(X), -1) if self.flatten else out

    def _write_maps(self, X: Any, out: Any) -> None:
        (_, progress, layer), rule, numbers = self._require_fitted(), None, {}
        if layer.has_forward:
            self._require_fixed_params(layer)
            rule, numbers = self._function, self._resolve().numbers
        readout, ops = self._readout(), batch_ops_on(self._ops.device, self.n_jobs)
        with ops._working():
            units = Units(layer.learned, readout.activation, rule, numbers, layer.input_scale, ops)
        _conv_steps.feature_maps(layer, X, units, readout, (progress.seed, progress.n_steps), out)

    def _readout(self) -> Readout:
        size, stride = (int(self.pool_size), int(self.pool_stride)) if self.pool else (1, 1)
        margin = size - stride
        pool = Window(size, stride, max(margin, 0) // 2, margin - max(margin, 0) // 2)
        return Readout(self._activation(), float(self.power), pool, self.pool != "mean")

    def _activation(self) -> str:
        if self.activation != "auto":
            return self.activation
        traits = traits_of(self._function)
        return traits.activation if traits.forward else "triangle"

    def _map_shape(self, picture: tuple[int, ...]) -> tuple[int, int, int]:
        return self._readout().shape(self._state, picture)

    @property
    def _has_columns(self) -> bool:
        return bool(self.flatten)

    @property
    def _n_features_out(self) -> int:
        return math.prod(self._map_shape(self.picture_shape_))

    @property
    def _function(self) -> RuleFunction:
        # Random filters are those with which the default rule starts.
        return _settings.function_of(self.rule or "softhebb")

    def _check_params(self) -> None:
        super()._check_params()
        if self.power != 1 and self._activation() in ("linear", "tanh"):
            raise ValueError(f"power must be 1, as {self._activation()} outputs may be negative.")
        if "eligibility" in traits_of(self._function).needs:
            raise ValueError("Eligibility traces need rows in an order, which patches do not have.")

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        unused = dict.fromkeys(() if self.pool else ("pool_size", "pool_stride"), "a pool")
        return unused | dict.fromkeys(() if self.rule else _OF_LEARNING, "a rule")

    def _require_fixed_params(self, state: ConvState) -> None:
        super()._require_fixed_params(state)
        state.require_made_by(self._function, self._resolve().name)

    def _resolve(self) -> LayerSettings:
        init = self.init
        if not isinstance(init, str) and np.ndim(init) > 2:
            init = np.reshape(init, (np.shape(init)[0], -1))
        settings = _settings.resolve(
            self._function,
            self.rule_params,
            has_auto_rate=self.learning_rate == "auto",
            is_supervised=False,
            activation="auto",
            center=False,
            normalize=self.normalize,
            init=init,
        )
        return settings if self.rule else settings._replace(name="random")

    def _data(self, X: Any, modulator: Any) -> Data:
        self._check_params()
        return Data(X, _modulators.joined(self._function, X, None, modulator, int(self.n_units)))

    def _read(self, data: Data, domain: Domain, state: ConvState | None) -> Rows:
        X = domain.read_picture_rows(data.X)
        if self._function is rules.outstar and np.min(X) < 0:
            raise ValueError("X has negative values, and the outstar rule needs 0 or more.")
        return Rows(X, None if data.y is None else _modulators.read(X, data.y, np.float32))

    def _start(self, rows: Rows, run: Run) -> ConvState:
        geometry = int(self.kernel_size), int(self.stride), self.padding
        return _conv_steps.start_conv(
            rows, run, int(self.n_units), geometry, bool(self.standardize), self._resolve()
        )

    def _train(self, state: ConvState, rows: Rows, run: Run) -> None:
        if self.rule is None:
            return
        settings, shape, size = self._resolve(), run.domain.picture_shape, int(self.batch_size)
        count = _conv_steps.count_patches(state.window, shape, size, state.n_units)
        modulator = rows.in_memory().y if traits_of(self._function).takes_modulator else None
        ops = batch_ops_on(run.ops.device, self.n_jobs)
        rule = Plasticity.of(settings, state, self.learning_rate, count, modulator, run, ops)
        if rule.batch is None and run.ops.device is not None:
            raise ValueError(
                f"The rule {self._function.__name__} has no form for batches, which a device needs."
            )
        apply = functools.partial(_conv_steps.conv_steps, rule=rule, shape=shape, ops=run.ops)
        work = 2 * count * state.weights.size + 2e7
        update = Update(apply, work, size, (*local_rules.TOTALS, "patches"), advice=ADVICE)
        if run.is_stream:
            run.stream(state, rows, update, horizon=_AUTO_STEPS, warmup_rows=_WARMUP_PICTURES)
            return

        def summarise(state: ConvState, totals: Totals) -> dict[str, float]:
            return {"power": totals["power"] / totals["patches"]}

        n_epochs = math.ceil(min(_AUTO_STEPS, _AUTO_WORK / work) / update.count_steps(rows.n_rows))
        run.epochs(state, rows, update, auto_epochs=n_epochs, summarise=summarise)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
