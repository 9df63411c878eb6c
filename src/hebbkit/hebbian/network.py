"""Stacks of convolutional Hebbian layers, each of which learns from the one below."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from hebbkit import _data, schedules
from hebbkit._core.exposed import Exposed, fitted_property
from hebbkit._core.model import Model
from hebbkit._core.pictures import picturewise
from hebbkit._core.scores import ClassifierMixin
from hebbkit._core.traits import ModelTraits
from hebbkit._core.transformer import Transformer
from hebbkit._data.device_matrix import on_host
from hebbkit._data.domain import Domain
from hebbkit._data.pictures import as_pictures, as_rows
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.room import available_memory
from hebbkit._ops.rule_traits import RuleFunction, traits_of
from hebbkit._schema import params
from hebbkit._schema.params import RandomState
from hebbkit._train.state import Fitted, State
from hebbkit.error_correction.backprop import BackpropClassifier
from hebbkit.hebbian._rule_params import RULE
from hebbkit.hebbian._settings import function_of
from hebbkit.hebbian.conv import HebbianConv2d

# SoftHebb's network by depth: the filters' size, the power, the inverse temperature and the rate.
_PUBLISHED = (5, 0.7, 1.0, 0.08), (3, 1.4, 0.65, 0.005), (3, 1.0, 0.25, 0.01)
_LAST_SIDE = 4
_BLOCK_VALUES = 1 << 25
_READOUT_ROWS, _LEAST_EPOCHS, _MOST_EPOCHS = 300_000, 12, 200


def _is_list_of(accepts: Any) -> Any:
    return lambda items: isinstance(items, list | tuple) and items and all(map(accepts, items))


_FITTED_LAYERS = params.Allowed(
    "a list of fitted layers",
    _is_list_of(lambda layer: isinstance(layer, HebbianConv2d) and layer._fitted),
)
_READOUT = params.instance("a BackpropClassifier", BackpropClassifier) | params.NONE


class NetState(State):
    """Fitted layers, and a classifier's readout."""

    layers: Annotated[list[HebbianConv2d], _FITTED_LAYERS]
    readout: Annotated[BackpropClassifier | None, _READOUT] = None

    def check(self, domain: Domain) -> None:
        if domain.picture_shape != self.layers[0].picture_shape_:
            raise ValueError("picture_shape_ is not that of the first layer.")
        if not np.array_equal(domain.classes, self.readout.classes_ if self.readout else []):
            raise ValueError("classes_ are not those of the readout.")


def published_layer(
    n_units: int, depth: int, is_last: bool, sides: Sequence[int], rule: str | RuleFunction | None
) -> HebbianConv2d:
    """Return a layer with SoftHebb's settings, for maps of this height and width."""
    size, power, inverse_temperature, rate = _PUBLISHED[min(depth, len(_PUBLISHED) - 1)]
    layer = HebbianConv2d(n_units, size, rule)
    if layer._activation() == "triangle":
        layer.power = power
    if rule == "softhebb":
        layer.set_params(learning_rate=rate, rule__inverse_temperature=inverse_temperature)
    if is_last:
        stride = max(2, max(sides) // _LAST_SIDE)
        # Regions overlap where the stride leaves a rest, which would else go unseen.
        rest = max(side % stride if side > stride else 0 for side in sides)
        layer.set_params(pool="mean", pool_size=stride + max(2 * rest - 1, 0), pool_stride=stride)
    return layer


def _linear_readout(n_pictures: int, n_features: int) -> BackpropClassifier:
    # Thousands of features are much alike, so Adam's steps for them add up.
    rate = min(0.03, 0.12 / math.sqrt(n_features), 5 / n_features)
    return BackpropClassifier(
        (),
        learning_rate=schedules.cosine(rate, rate / 100),
        n_epochs=max(_LEAST_EPOCHS, min(_READOUT_ROWS // n_pictures, _MOST_EPOCHS)),
        weight_decay=0.0,
        dropout=0.5,
    )


def _maps_of_all(layer: HebbianConv2d, X: Any) -> Any:
    """Return the maps of the training pictures, in a temporary file if memory is short."""
    if not isinstance(X, np.ndarray):
        return layer.transform(X)
    shape = len(X), *layer._map_shape(X.shape[1:])
    if 4 * math.prod(shape) < available_memory() / 2:
        return layer.transform(X)
    with tempfile.TemporaryFile() as file:
        maps = np.memmap(file, np.float32, "w+", shape=shape)
    layer._write_maps(X, maps)
    return np.asarray(maps)


@dataclass(eq=False, repr=False)
class _Net(Model[NetState]):
    """The parameters and the layers that the transformer and the classifier share."""

    layers: int | Sequence[int | HebbianConv2d] = (96, 384, 1536)
    rule: str | RuleFunction | None = "softhebb"
    _: KW_ONLY
    n_epochs: int | str = "auto"
    random_state: RandomState = None
    n_jobs: int | None = None
    device: params.Device = None
    verbose: bool = False

    _state_type = NetState
    _params = {
        "layers": params.integer(1)
        | params.Allowed(
            "a list of numbers of units or of HebbianConv2d",
            _is_list_of(lambda it: params.integer(1).accepts(it) or isinstance(it, HebbianConv2d)),
        ),
        "rule": RULE | params.NONE,
    }

    layers_ = Exposed[list[HebbianConv2d]]()
    picture_shape_ = Exposed[tuple[int, ...]]("domain")

    @fitted_property
    def filters_(self) -> Array:
        """The first layer's."""
        return self.layers_[0].filters_

    @property
    def _entries(self) -> list[int | HebbianConv2d]:
        return list(self.layers) if isinstance(self.layers, Sequence) else [self.layers]

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        if all(isinstance(entry, HebbianConv2d) for entry in self._entries):
            return dict.fromkeys(("rule", "n_epochs"), "layers that are given as numbers")
        return {} if self.rule else {"n_epochs": "a rule"}

    def set_params(self, **values: Any) -> Self:
        """Set parameters. A rule's named numbers are set on layers that are given in ``layers``."""
        for name, _, inner in (key.partition("__") for key in values):
            if inner and not isinstance(values.get(name, getattr(self, name, self)), Model):
                part = "a BackpropClassifier as readout" if name == "readout" else "HebbianConv2d"
                raise ValueError(f"{name}__{inner} cannot be set here. Give {part} with {inner}.")
        return cast(Self, super().set_params(**values))

    def _check_params(self) -> None:
        super()._check_params()
        if self.rule and "modulator" in traits_of(function_of(self.rule)).needs:
            raise ValueError("A network has no modulator for this rule. Fit each HebbianConv2d.")

    def _check_traceable(self) -> None:
        raise ValueError("Its layers learn one after another. Trace a HebbianConv2d by itself.")

    def _fit_layers(self, X: Any) -> tuple[Fitted[NetState], Any]:
        """Return the fitted layers, and what the last was fitted on."""
        domain, progress, _ = self._begin(partial=False)
        maps, entries = as_pictures(X, self._ops.device), self._entries
        layers: list[HebbianConv2d] = []
        domain.picture_shape = tuple(map(int, maps.shape[1:]))
        domain.n_features_in = math.prod(domain.picture_shape)
        for depth, entry in enumerate(entries):
            maps = _maps_of_all(layers[-1], maps) if layers else maps
            if isinstance(entry, HebbianConv2d):
                layer = clone(entry).set_params(flatten=False)
            else:
                is_last = depth == len(entries) - 1
                layer = published_layer(int(entry), depth, is_last, maps.shape[1:3], self.rule)
                layer.n_epochs = self.n_epochs
            if layer.random_state is None:
                layer.random_state = random.draw_seed(random.generator(progress.seed, depth))
            layers.append(self._lend_settings(layer).set_params(verbose=self.verbose).fit(maps))
            progress.n_steps += layers[-1].n_steps_
        return Fitted(domain, progress, NetState(layers=layers)), maps

    def _lend_settings(self, part: Any) -> Any:
        """Return a copy of a layer that runs where the network does."""
        part = part._with_state(part._fitted)
        part.n_jobs, part.device = self.n_jobs, self.device
        return part

    def _keep(self, fitted: Fitted[NetState]) -> Self:
        for layer in fitted.state.layers:
            layer.device, layer.verbose = None, False
        return self._adopt(fitted)

    def _answer(self, X: Any, read: Any) -> Any:
        """Return what ``read`` makes of the pictures' features, a block at a time."""
        layers, shape = list(map(self._lend_settings, self.layers_)), self.picture_shape_
        if tuple(X.shape[1:]) != shape:
            raise ValueError(
                f"The network takes pictures of shape {shape}, not {tuple(X.shape[1:])}."
            )
        size = max(_BLOCK_VALUES // max(layer._n_features_out for layer in layers), 1)
        out = None
        for start in range(0, len(X), size):
            maps = X[start : start + size]
            for layer in layers:
                maps = layer.transform(maps)
            answers = read(on_host(maps).reshape(len(maps), -1))
            if out is None:
                require_memory(len(X) * answers[:1].nbytes, "The features")
                out = np.empty((len(X), *answers.shape[1:]), answers.dtype)
            out[start : start + size] = answers
        return out

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


@dataclass(eq=False, repr=False)
class HebbianConvNet(Transformer, _Net):
    """A stack of `HebbianConv2d` layers, which gives a row of features for each picture.

    Each layer learns from the maps of the one below, without labels. Maps that do not fit in
    memory wait in a temporary file, and answers are made a block of pictures at a time.

    Parameters
    ----------
    layers : int, or list of int or of HebbianConv2d
        A number stands for a layer of so many units, with the settings that Journé et al. give for
        its depth. As the last, it takes the mean over each of about 4 x 4 regions.
    rule, n_epochs
        Of the layers that are given as numbers. None leaves their filters random.
    random_state, n_jobs, device, verbose
        As in all models.

    Attributes
    ----------
    layers_ : list of the fitted layers
    filters_ : those of the first
    picture_shape_ : (height, width, channels)

    References
    ----------
    Journé, Garcia Rodriguez, Guo and Moraitis (2023). Hebbian deep learning without feedback.
    *International Conference on Learning Representations*.

    Examples
    --------
    >>> pictures = np.random.default_rng(0).random((20, 16, 16))
    >>> HebbianConvNet((4, 8), n_epochs=1).fit_transform(pictures).shape
    (20, 128)
    """

    _traits = ModelTraits(
        "filters", answer="transform", takes_pictures=True, learns_in_epochs=False
    )

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn each layer's filters in turn."""
        return self._keep(self._fit_layers(X)[0])

    @picturewise
    def transform(self, X: Any) -> Array:
        """Give the last layer's maps.

        Returns
        -------
        float32 array with a row for each picture
        """
        return self._answer(X, np.asarray)

    @property
    def _n_features_out(self) -> int:
        return self.layers_[-1]._n_features_out


@dataclass(eq=False, repr=False, kw_only=True)
class HebbianConvClassifier(ClassifierMixin, _Net):
    """A `HebbianConvNet` with a linear readout, which is all that sees the labels.

    Parameters
    ----------
    layers, rule, n_epochs
        As in `HebbianConvNet`.
    readout : BackpropClassifier, optional
        What learns from the features. By default it has no hidden layer, and ``dropout=0.5``.
        For rare classes, give one with those settings and ``class_weight="balanced"``.
    random_state, n_jobs, device, verbose
        As in all models. The readout runs on the processor.

    Attributes
    ----------
    layers_, filters_, picture_shape_ : as in `HebbianConvNet`
    readout_ : the fitted readout

    References
    ----------
    Journé, Garcia Rodriguez, Guo and Moraitis (2023). Hebbian deep learning without feedback.
    *International Conference on Learning Representations*.

    Examples
    --------
    >>> stripes = np.tile([0, 1], (8, 4))
    >>> pictures, labels = [stripes, stripes.T], ["upright", "level"]
    >>> HebbianConvClassifier(8, n_epochs=5).fit(pictures, labels).predict([stripes]).tolist()
    ['upright']
    """

    readout: BackpropClassifier | None = None

    _traits = ModelTraits("filters", takes_pictures=True, learns_in_epochs=False)
    _params = {"readout": _READOUT}

    classes_ = Exposed[Array]("domain")
    readout_ = Exposed[BackpropClassifier]()

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the layers from the pictures alone, and then the readout. Weights are for that."""
        self._check_params()
        X, y, sample_weight = as_pictures(X, self._ops.device), on_host(y), on_host(sample_weight)
        if not (_data.is_dask(X) or _data.is_dask(y)):
            # Bad labels must not show only after minutes.
            class_weight = self.readout.class_weight if self.readout else None
            trial = BackpropClassifier((), n_epochs=1, class_weight=class_weight)
            trial.fit(np.zeros((len(X), 1)), y, sample_weight)
        fitted, maps = self._fit_layers(X)
        maps = on_host(_maps_of_all(fitted.state.layers[-1], maps))
        features = as_rows(maps).persist() if _data.is_dask(maps) else as_rows(maps)
        readout = clone(self.readout) if self.readout else _linear_readout(*features.shape)
        if readout.random_state is None:
            readout.random_state = fitted.progress.seed
        readout.set_params(n_jobs=self.n_jobs, verbose=self.verbose).fit(features, y, sample_weight)
        readout.verbose = False
        fitted.state.readout, fitted.domain.classes = readout, readout.classes_
        return self._keep(fitted)

    @picturewise
    def predict(self, X: Any) -> Array:
        """Give the likeliest class of each picture.

        Returns
        -------
        array of shape (pictures,)
        """
        return self._answer(X, self.readout_.predict)

    @picturewise
    def predict_proba(self, X: Any) -> Array:
        """Give each class's probability.

        Returns
        -------
        array of shape (pictures, classes)
        """
        return self._answer(X, self.readout_.predict_proba)
