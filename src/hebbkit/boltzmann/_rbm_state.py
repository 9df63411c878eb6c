"""What a restricted machine has learned, and how its visible units stand to the caller's data."""

from typing import Annotated

import numpy as np

from hebbkit._data.domain import Domain
from hebbkit._engine.arrays import Array
from hebbkit._ops.gibbs import CDWorkspace, UnitCoding
from hebbkit._ops.gibbs_kernels import CDSettings, RBMParameters
from hebbkit._ops.visible_units import VisibleLayer
from hebbkit._schema import params
from hebbkit._schema.record import Tensor
from hebbkit._train.state import State, derived
from hebbkit.boltzmann._rbm_distribution import Distribution

KINDS = params.one_of("bernoulli", "gaussian")
_SOME_WEIGHTS = Tensor("float32", "hidden features", optional=True)
_SOME_OF_FEATURES = Tensor("float32", "features", optional=True)


class RBMState(State):
    """A restricted machine. A Gaussian unit is ``(x - offset) / (scale * noise)``."""

    weights: Annotated[Array, Tensor("float", "hidden features")]
    bias: Annotated[Array, Tensor("float", "hidden")]
    visible_bias: Annotated[Array, Tensor("float", "features")]
    visible: Annotated[str, KINDS]
    threshold: Annotated[float | None, params.number() | params.NONE]
    offset: Annotated[Array, Tensor("float64", "features")]
    scale: Annotated[Array, Tensor("float64", "features")]
    noise: Annotated[Array, Tensor("float32", "features")]
    #: The means from which the gradient measures the units.
    visible_center: Annotated[Array, Tensor("float32", "features")]
    hidden_center: Annotated[Array, Tensor("float32", "hidden")]
    chains: Annotated[Array, Tensor("bool", "temperatures chains hidden")]
    velocity: Annotated[Array | None, _SOME_WEIGHTS] = None
    #: Each column's categorical group, or -1. Such a unit has offset 0, and scale and noise 1.
    groups: Annotated[Array | None, Tensor("int64", "features", optional=True)] = None
    #: The sample weight that one visit to a row stands for.
    unit_weight: Annotated[float, params.number(above=0)] = 1.0
    #: See `Throttled`.
    throttle: Annotated[float, params.number(above=0)] = 1.0
    drift: Annotated[Array | None, Tensor("float64", "features", optional=True)] = None
    #: Of the first rows, or of a stream's latest; see `_rare_units`.
    moments: Annotated[Array | None, Tensor("float32", "2 features", optional=True)] = None
    #: Where a stream's steps have come to; see `averaging`.
    latest_weights: Annotated[Array | None, _SOME_WEIGHTS] = None
    latest_bias: Annotated[Array | None, Tensor("float32", "hidden", optional=True)] = None
    latest_visible_bias: Annotated[Array | None, _SOME_OF_FEATURES] = None
    latest_noise: Annotated[Array | None, _SOME_OF_FEATURES] = None

    @property
    def n_hidden(self) -> int:
        """The number of hidden units."""
        return len(self.weights)

    @property
    def is_gaussian(self) -> bool:
        """Whether the visible units are, apart from categorical ones."""
        return self.visible == "gaussian"

    @property
    def layer(self) -> VisibleLayer:
        """The kinds of the visible units."""
        return VisibleLayer.of(self.groups, len(self.offset), self.is_gaussian)

    @property
    def deviation(self) -> Array:
        """Of each Gaussian unit given the hidden layer, in the data's units."""
        return np.asarray(self.scale * self.noise)

    @property
    def strides(self) -> Array:
        """How far a pseudo-likelihood moves each unit: a Gaussian one by its column's scale."""
        return 1 / self.noise.astype(np.float64)

    @derived
    def distribution(self) -> Distribution:
        """Answers all questions, and keeps ln Z."""
        return Distribution(self.parameters(), self.layer, self.chains[0], self.strides)

    def parameters(self) -> RBMParameters:
        """Return the machine as operations take it."""
        layer = self.layer
        base = layer.base_fields(self.visible_center)
        kinds = layer.is_gaussian, layer.members, layer.starts
        return RBMParameters(self.weights.T, self.visible_bias, self.bias, base, *kinds)

    def workspace(self, settings: CDSettings) -> CDWorkspace:
        """Return a copy to take steps on."""
        return CDWorkspace(
            self.parameters(),
            settings,
            visible_center=self.visible_center,
            hidden_center=self.hidden_center,
            noise=self.noise,
            velocity=None if self.velocity is None else self.velocity.T,
            chains=self.chains,
        )

    def update_from(self, workspace: CDWorkspace) -> None:
        """Take over what the steps have changed."""
        rbm, buffers = workspace.rbm, workspace.buffers
        self.weights = rbm.weights.T.copy()
        self.visible_bias, self.bias = rbm.visible_bias, rbm.hidden_bias
        self.hidden_center, self.noise = buffers.hidden_center, buffers.noise
        self.velocity = buffers.velocity.T.copy() if buffers.velocity.size else None
        self.chains = workspace.chains > 0

    def coding(self, alphabet: str, *, with_noise: bool = True) -> UnitCoding:
        """Return how the caller's rows become visible units. Training applies the noise itself."""
        if self.is_gaussian:
            return UnitCoding(self.offset, self.deviation if with_noise else self.scale)
        return UnitCoding(-1.0, 2.0) if alphabet == "bipolar" else UnitCoding()

    def to_units(self, X: Array, alphabet: str) -> Array:
        """Return the caller's rows as values of the visible units, in float64."""
        return self.coding(alphabet).apply(X).astype(np.float64)

    def from_units(self, values: Array, alphabet: str) -> Array:
        """Undo `to_units`."""
        if self.is_gaussian:
            return np.asarray(values * self.deviation + self.offset)
        return 2 * values - 1 if alphabet == "bipolar" else values

    def check(self, domain: Domain) -> None:
        if not (self.weights.size and self.chains.size):
            raise ValueError("weights_ and chains_ must not be empty.")
        if (self.deviation <= 0).any():
            raise ValueError("scale_ and noise_ must be above 0.")
        if self.groups is not None:
            numbers = np.unique(np.append(self.groups, -1))
            if not np.array_equal(numbers, np.arange(len(numbers)) - 1):
                raise ValueError("groups_ must number the groups from 0, with -1 for none.")
        center, layer = self.visible_center, self.layer
        bits = center[:0] if self.is_gaussian else center[layer.plain]
        if ((bits <= 0) | (bits >= 1)).any() or (center[layer.members] <= 0).any():
            raise ValueError("visible_center_ must lie between 0 and 1.")
