"""Where a restricted machine starts, and which kind of visible unit suits the data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._data import alphabet as alphabets
from hebbkit._data.checks import as_floats, check_matrix, one_or_each
from hebbkit._data.rows import Rows
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._ops.scaling import ColumnScale
from hebbkit._ops.visible_units import VisibleLayer
from hebbkit._train import visits
from hebbkit._train.loop import Run
from hebbkit.boltzmann import _rare_units
from hebbkit.boltzmann._rbm_input import ROUNDING, bernoulli_alphabet
from hebbkit.boltzmann._rbm_state import RBMState

_ROWS_FOR_MEANS = 10_000
_RAREST = 1e-5
# Numbers from 0 to 1 are probabilities if they have this fraction of the variance that bits would.
_LEAST_CONTRAST = 0.4


class RBMDesign(NamedTuple):
    """What a state takes from the parameters and the size of the data."""

    n_hidden: int
    n_features: int
    n_chains: int
    visible: str
    threshold: float | None
    groups: Array | None

    @property
    def layer(self) -> VisibleLayer:
        """The kinds of the visible units."""
        return VisibleLayer.of(self.groups, self.n_features, self.visible == "gaussian")


def choose_units(design: RBMDesign, X: Array, columns: ColumnScale) -> tuple[str, str]:
    """Settle the design's kind of plain unit, and the alphabet in which that reads such rows."""
    visible, layer = design.visible, design.layer
    found = alphabets.detect(X, "binary" if layer.has_groups else "ones")
    if visible == "bernoulli":
        return visible, bernoulli_alphabet(X, found)
    plain = ColumnScale._make(part[layer.plain] for part in columns)
    if visible == "auto" and (found != "real" or _are_probabilities(plain)):
        return "bernoulli", found
    return "gaussian", "real"


def _are_probabilities(columns: ColumnScale) -> bool:
    """Say whether the numbers lie in 0..1 and near its ends. Bernoulli units would blur others."""
    if columns.low.min() < -ROUNDING or columns.high.max() > 1 + ROUNDING:
        return False
    of_bits = columns.mean @ (1 - columns.mean)
    return bool(np.square(columns.deviation).sum() >= _LEAST_CONTRAST * of_bits)


def from_rows(design: RBMDesign, rows: Rows, columns: ColumnScale, run: Run) -> RBMState:
    """Return a machine with random weights, whose visible units have about the rows' means.

    The rows are in memory, and the wild ones have no weight.
    """
    seed, layer, means = run.progress.seed, design.layer, np.zeros(design.n_features)
    if has_bits := layer.has_groups or not layer.is_gaussian:
        X = visits.sample(rows, _ROWS_FOR_MEANS, seed)
        units = (X > 0 if run.domain.alphabet == "bipolar" else X).astype(np.float32, copy=False)
        means = (units.sum(axis=0, dtype=np.float64) + 0.5) / (len(X) + 1)
        means = layer.as_shares(np.clip(means, _RAREST, 1 - _RAREST))
    if layer.is_gaussian:
        means[layer.plain] = 0
    state = _random_machine(design, means, seed)
    state.visible_bias = layer.fields_for(state.visible_center)
    if has_bits:
        state.moments = _rare_units.moments(units, state.visible_center, layer)
    if not layer.is_discrete:
        # Small weights sit on a plateau, where one Gaussian fits: let a few units start large.
        sizes, plain = 2 / np.sqrt(layer.n_plain) / np.arange(1, design.n_hidden + 1), layer.plain
        state.weights[:, plain] += np.sign(state.weights[:, plain]) * sizes[:, None]
        state.offset[plain], state.scale[plain] = columns.mean[plain], columns.scale[plain]
        state.noise[plain] *= 0.7
    state.bias = -(state.weights * state.visible_center).sum(axis=1)
    return state


def from_parameters(design: RBMDesign, init: Sequence[ArrayLike], seed: int) -> RBMState:
    """Return a machine with copies of a user's weights, bias and visible bias."""
    weights = as_floats(check_matrix(init[0], "weights"), "weights", dtype=np.float64)
    if weights.shape != (shape := (design.n_hidden, design.n_features)):
        raise ValueError(f"init has weights of shape {weights.shape}, not {shape}.")
    bias = one_or_each(init[1], "bias", design.n_hidden)
    visible_bias = one_or_each(init[2], "visible_bias", design.n_features)
    layer = design.layer
    means = layer.means((visible_bias + weights.sum(axis=0) / 2)[None])[0]
    means = layer.as_shares(np.clip(means, 0.01, 0.99))
    if layer.is_gaussian:
        means[layer.plain] = 0
    state = _random_machine(design, means, seed)
    state.weights, state.bias, state.visible_bias = weights.copy(), bias, visible_bias
    return state


def _random_machine(design: RBMDesign, visible_center: Array, seed: int) -> RBMState:
    """Return small random weights, no biases, and chains in random states."""
    n_hidden, n_features, rng = design.n_hidden, design.n_features, random.generator(seed)
    require_memory(24 * n_hidden * n_features, "The weights", "Lower n_hidden.")
    size = np.float32(0.3 / np.sqrt(max(n_features, n_hidden)))
    return RBMState(
        weights=size * rng.standard_normal((n_hidden, n_features), np.float32),
        bias=np.zeros(n_hidden, np.float32),
        visible_bias=np.zeros(n_features, np.float32),
        visible=design.visible,
        threshold=design.threshold,
        groups=design.groups,
        offset=np.zeros(n_features),
        scale=np.ones(n_features),
        noise=np.ones(n_features, np.float32),
        visible_center=visible_center.astype(np.float32),
        hidden_center=np.full(n_hidden, 0.5, np.float32),
        chains=rng.random((1, design.n_chains, n_hidden)) < 0.5,
    )
