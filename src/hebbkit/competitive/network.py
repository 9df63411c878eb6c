"""Rumelhart and Zipser's competitive learning: layers of winner-takes-all clusters."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import schedules
from hebbkit._core.exposed import Exposed
from hebbkit._core.model import Model
from hebbkit._core.rowwise import rowwise
from hebbkit._core.traits import ModelTraits
from hebbkit._core.transformer import Transformer
from hebbkit._data.alphabet import read_bits
from hebbkit._data.checks import (
    as_floats,
    check_matrix,
    float_dtype,
)
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._ops import Totals, winner_take_all
from hebbkit._ops.winner_take_all import FixedLayer
from hebbkit._schema import params
from hebbkit._schema.params import LearningRate, RandomState
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.state import State, derived
from hebbkit._train.steps import Notes, Steps, Update, rate_or
from hebbkit._train.warmup import WARMUP_ROWS
from hebbkit.competitive import _seeding

_SIZE = params.integer(1)
_ROWS_FOR_SEEDING = 4096
# The share of a seeded unit's weight that is spread at random over all lines.
_SCATTER = 0.05
_AUTO_RATE = schedules.exponential(0.2, 0.002)


class NetworkState(State):
    """The weights of all layers, whose clusters lie one after another."""

    cluster_sizes: Annotated[Array, Tensor("int64", "clusters")]
    clusters_per_layer: Annotated[Array, Tensor("int64", "layers")]
    weights: Annotated[Array, Tensor("float64", "units features", in_place=True)]
    #: The matrices of the later layers, end to end.
    upper_weights: Annotated[Array, Tensor("float64", "upper_synapses", in_place=True)]

    @property
    def bounds(self) -> list[Array]:
        """For each layer, where its clusters start and where the last one ends."""
        sizes, ends = self.cluster_sizes.tolist(), self.clusters_per_layer.cumsum().tolist()
        return [_bounds(sizes[start:stop]) for start, stop in itertools.pairwise([0, *ends])]

    @property
    def layer_weights(self) -> list[Array]:
        """Views of each layer's weights, of shape (units, inputs)."""
        matrices, start = [self.weights], 0
        for bounds in self.bounds[1:]:
            stop = start + bounds[-1] * len(matrices[-1])
            matrices.append(self.upper_weights[start:stop].reshape(bounds[-1], -1))
            start = stop
        return matrices

    @derived
    def layers(self) -> list[FixedLayer]:
        """The layers, laid out for answers."""
        return list(map(FixedLayer, self.layer_weights, self.bounds))

    def snapshot(self) -> dict[str, Any]:
        layers = self.layer_weights
        return {"weights": layers if len(layers) > 1 else layers[0]}

    def check(self, domain: Domain) -> None:
        sizes, counts = self.cluster_sizes, self.clusters_per_layer
        n_weights = self.weights.size + self.upper_weights.size
        is_sized = len(counts) > 0 and ((sizes > 0) & (sizes <= n_weights)).all()
        if not (is_sized and (counts > 0).all() and sum(counts.tolist()) == len(sizes)):
            raise ValueError("cluster_sizes_ and clusters_per_layer_ do not describe layers.")
        widths = np.array([bounds[-1] for bounds in self.bounds])
        if (widths[0], widths[1:] @ widths[:-1]) != (len(self.weights), len(self.upper_weights)):
            raise ValueError("weights_ and upper_weights_ do not fit cluster_sizes_.")


def online_steps(state: NetworkState, steps: Steps, rate: LearningRate, leak: float) -> Notes:
    """For each pattern c in turn, in each cluster's winner: ``w += rate * (c / c.sum() - w)``."""
    patterns, rates = steps.rows.X[steps.indices], steps.values(rate)
    if rates.max() > 1:
        raise ValueError(f"learning_rate must be at most 1, not {rates.max():g}.")
    live_rates, totals, winners = rates * patterns.any(axis=1), steps.totals, []
    # No layer depends on a later one, so each can take all the steps in turn.
    for weights, bounds in zip(state.layer_weights, state.bounds, strict=True):
        patterns = winner_take_all.learn(weights, bounds, patterns, live_rates, leak, totals)
        winners.append(np.flatnonzero(patterns[-1]) - bounds[:-1])
        # The history reports on the first layer only.
        totals = Totals(winner_take_all.TOTALS)
    first, every = int(winners[0][0]), np.concatenate(winners)
    return {"learning_rate": float(rates[-1]), "winner": first, "winners": every}


def winning_units(layers: list[FixedLayer], patterns: Array) -> Array:
    """Return the winner in each cluster of the last of these layers."""
    for layer in layers[:-1]:
        patterns = _pattern_of(layer.winners(patterns), layer.bounds[-1])
    return layers[-1].winners(patterns)


def _pattern_of(winners: Array, n_units: int, dtype: Any = bool) -> Array:
    pattern = np.zeros((len(winners), n_units), dtype)
    pattern[np.arange(len(winners))[:, None], winners] = 1
    return pattern


def _bounds(sizes: Sequence[int]) -> Array:
    return np.array([0, *itertools.accumulate(sizes)])


def _start_layer(sizes: Array, patterns: Array, init: Any, layer: int, seed: int) -> Array:
    shape, rng = (int(sizes.sum()), patterns.shape[1]), random.generator(seed, layer)
    if not isinstance(init, str):
        weights = as_floats(check_matrix(init[layer], "init"), "init", dtype=np.float64)
        if weights.shape != shape or (weights < 0).any() or not weights.any(axis=1).all():
            raise ValueError(
                f"init[{layer}] must have shape {shape}, no negative weight and no zero row."
            )
        return _normalized(weights)
    weights = _normalized(1 - rng.random(shape))
    if init == "random" or not len(patterns):
        return weights
    targets = read_only(_normalized(patterns))
    seeds = [_seeding.spread_prototypes(targets, int(n), random.draw_seed(rng)) for n in sizes]
    return _normalized(_SCATTER * weights + (1 - _SCATTER) * np.concatenate(seeds).clip(0))


def _normalized(rows: Array) -> Array:
    return rows / rows.sum(axis=1, keepdims=True)


def _is_list(value: Any, accepts: Any) -> bool:
    return params.ARRAY.accepts(value) and len(value) > 0 and all(map(accepts, value))


def _is_layer(layer: Any) -> bool:
    return _SIZE.accepts(layer) or _is_list(layer, _SIZE.accepts)


@dataclass(eq=False, repr=False)
class CompetitiveNetwork(Transformer, Model[NetworkState]):
    r"""Layers of clusters, in each of which the unit with the largest input wins and learns.

    .. math:: \Delta w_j = \eta \, (c_j / n - w_j)

    c is 1 on the n active lines and 0 on the others, so a unit's weights stay positive and sum
    to 1. The winners' 0/1 pattern is the next layer's input (Rumelhart and Zipser, 1985). A row
    with no active line teaches nothing, and as in any tie the first unit of a cluster wins it.

    Parameters
    ----------
    layers : list
        For each layer, the sizes of its clusters; or one number for a single cluster.
    n_epochs : int or "auto"
    learning_rate : "auto", a number up to 1, or a schedule
    leak : float
        The share of the rate at which losers learn, which draws dead units toward the data.
    init : "auto", "random", or one array of shape (units, inputs) for each layer
        "auto" starts units at the centres of a short k-means. Given rows are scaled to sum to 1.
    threshold : float or None
        Values above it are active. Without it, X must be 0/1, -1/+1 or boolean.

    Attributes
    ----------
    weights_ : array of shape (units, features)
        The first layer's weights. `layer_weights_` lists those of every layer.
    history_ : records with "match", the mean input of the first layer's winners

    References
    ----------
    Rumelhart and Zipser (1985). Feature discovery by competitive learning. *Cognitive Science* 9,
    75-112.

    Examples
    --------
    >>> X = [[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]]
    >>> a, b, c, d = CompetitiveNetwork([[2]], random_state=0).fit(X).predict(X).tolist()
    >>> a == b != c == d
    True
    """

    layers: Sequence[int | Sequence[int]] = (8,)
    _: KW_ONLY
    n_epochs: int | str = "auto"
    learning_rate: LearningRate = "auto"
    leak: float = 0.0
    init: str | Sequence[ArrayLike] = "auto"
    threshold: float | None = None
    shuffle: bool = True
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool = False

    _state_type = NetworkState
    _traits = ModelTraits(takes_bits=True)
    _params = {
        "layers": params.Allowed(
            "a list of each layer's cluster sizes, such as [[4, 4], [2]]",
            lambda layers: _is_list(layers, _is_layer),
        ),
        "leak": params.number(0, 1),
        "init": params.one_of("auto", "random") | params.ARRAY,
    }
    _scores = ("match",)

    weights_ = Exposed[Array]()
    layer_weights_ = Exposed[list[Array]]()
    alphabet_ = Exposed[str]("domain")

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Train all layers together, from a fresh start."""
        return self._learn(Data(X), partial=False)

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Make one pass over more patterns."""
        return self._learn(Data(X), partial=True)

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Give the last layer's pattern.

        Returns
        -------
        array of shape (rows, units)
            1 for each cluster's winner, and 0 for the others.
        """
        X = self._domain.read_rows(X)
        return _pattern_of(self._winning_units(X, -1), self._n_features_out, float_dtype(X.dtype))

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Give the last layer's `winners`.

        Returns
        -------
        array of shape (rows, clusters), or (rows,) for one cluster
        """
        winners = self.winners(X)
        return winners[:, 0] if winners.shape[1] == 1 else winners

    @rowwise
    def winners(self, X: ArrayLike, layer: int = -1) -> Array:
        """Find the winner in each cluster of a layer.

        Returns
        -------
        array of shape (rows, clusters)
            Its place in its cluster.
        """
        bounds = self._state.bounds
        if not params.integer(-len(bounds)).accepts(layer) or layer >= len(bounds):
            raise ValueError(
                f"layer must be the index of one of {len(bounds)} layers, not {layer!r}."
            )
        return self._winning_units(self._domain.read_rows(X), layer) - bounds[layer][:-1]

    @property
    def _n_features_out(self) -> int:
        return int(self._state.bounds[-1][-1])

    def _winning_units(self, X: Array, layer: int) -> Array:
        state, patterns = self._state, read_only(read_bits(X, self.threshold, "ones")[0] == 1)
        respond = functools.partial(winning_units, state.layers[: layer % len(state.layers) + 1])
        return self._ops.map_rows(
            respond, patterns, 2 * (state.weights.size + state.upper_weights.size)
        )

    def _read(self, data: Data, domain: Domain, state: NetworkState | None) -> Rows:
        bits, domain.alphabet = read_bits(domain.read_rows(data.X), self.threshold, domain.alphabet)
        return Rows(read_only(bits == 1))

    def _start(self, rows: Rows, run: Run) -> NetworkState:
        layers, seed = (
            [np.array(layer, np.int64, ndmin=1) for layer in self.layers],
            run.progress.seed,
        )
        widths = np.array([rows.n_features, *(sizes.sum(dtype=float) for sizes in layers)])
        require_memory(24 * widths[1:] @ widths[:-1], "The weights of these layers")
        if not isinstance(self.init, str) and len(self.init) != len(layers):
            raise ValueError(f"init needs one array for each of the {len(layers)} layers.")
        patterns, matrices = rows.sample(_ROWS_FOR_SEEDING, seed).X, []
        patterns = patterns[patterns.any(axis=1)]
        for layer, sizes in enumerate(layers):
            matrices.append(weights := _start_layer(sizes, patterns, self.init, layer, seed))
            if layer + 1 < len(layers):
                winners = FixedLayer(weights, _bounds(sizes.tolist())).winners(patterns)
                patterns = _pattern_of(winners, len(weights))
        return NetworkState(
            cluster_sizes=np.concatenate(layers),
            clusters_per_layer=np.array([len(sizes) for sizes in layers]),
            weights=matrices[0],
            upper_weights=np.concatenate([[], *(matrix.ravel() for matrix in matrices[1:])]),
        )

    def _train(self, state: NetworkState, rows: Rows, run: Run) -> None:
        rate, work = (
            rate_or(_AUTO_RATE, self.learning_rate),
            4.0 * (state.weights.size + state.upper_weights.size),
        )
        rule = functools.partial(online_steps, rate=rate, leak=float(self.leak))
        update = Update(rule, work, totals=winner_take_all.TOTALS)
        n_steps = max(5000, 500 * int(state.cluster_sizes.max()))
        if run.is_stream:
            run.stream(state, rows, update, horizon=n_steps, warmup_rows=WARMUP_ROWS)
            return

        def summarise(state: NetworkState, totals: Totals) -> dict[str, float]:
            return {"match": totals["match"] / rows.n_rows}

        n_epochs = min(max(-(-n_steps // rows.n_rows), 2), 200)
        run.epochs(state, rows, update, auto_epochs=n_epochs, summarise=summarise)
