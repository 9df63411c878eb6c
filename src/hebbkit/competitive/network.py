"""Rumelhart and Zipser's competitive learning: layers of winner-takes-all clusters."""

import itertools
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from hebbkit import schedules
from hebbkit._base import alphabet, params
from hebbkit._base.batch import Batch
from hebbkit._base.fitted import fitted_property
from hebbkit._base.inputs import as_floats, check_matrix, check_rows
from hebbkit._base.large import rowwise
from hebbkit._base.learner import Learner, LearningRate
from hebbkit._base.state import Tensor
from hebbkit._base.traits import Traits
from hebbkit._base.transformer import Transformer
from hebbkit._engine import pairwise, random, simd
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._engine.jit import inline, lean_kernel
from hebbkit._engine.threads import block_rows, map_rows
from hebbkit.competitive._seeding import spread_prototypes

_SIZE = params.integer(1)
_ROWS_FOR_SEEDING = 4096
# The share of a seeded unit's weight that is spread at random over all lines.
_SCATTER = 0.05
# The weight of a line that is never active would otherwise decay to zero, through slow subnormals.
_LEAST_WEIGHT = 1e-200


def _is_list(value: Any, accepts: Any) -> bool:
    return params.ARRAY.accepts(value) and len(value) > 0 and all(map(accepts, value))


def _is_layer(layer: Any) -> bool:
    return _SIZE.accepts(layer) or _is_list(layer, _SIZE.accepts)


@inline
def _strongest(inputs: Array, row: int, first: int, stop: int) -> int:
    winner, most = first, 0.0
    for unit in range(first, stop):
        value = simd.item(inputs, (row, unit))
        winner, most = (unit if value > most else winner), max(most, value)
    return winner


@lean_kernel
def _find_winners(inputs: Array, bounds: Array, winners: Array) -> None:
    for row in range(len(inputs)):
        for cluster in range(bounds.size - 1):
            winners[row, cluster] = _strongest(inputs, row, bounds[cluster], bounds[cluster + 1])


def _respond(tiles: Array, bounds: Array, patterns: Array) -> Array:
    """Return, for each pattern and cluster, the unit with the most weight on the active lines."""
    inputs = np.empty((len(patterns), bounds[-1]))
    winners = np.empty((len(patterns), bounds.size - 1), np.int64)
    pairwise.fill(patterns, tiles, pairwise.PRODUCTS, inputs)
    _find_winners(inputs, bounds, winners)
    return winners


def _pattern_of(winners: Array, n_units: int, dtype: Any = bool) -> Array:
    pattern = np.zeros((len(winners), n_units), dtype)
    pattern[np.arange(len(winners))[:, None], winners] = 1
    return pattern


@inline
def _sum_inputs(weights: Array, lines: Array, inputs: Array) -> None:
    width, n_lines = simd.lanes(weights, 2), weights.shape[1]
    whole = n_lines - n_lines % width
    for unit in range(len(weights)):
        total = simd.load_part(weights, (unit, whole), width, n_lines - whole)
        total *= simd.load_part(lines, whole, width, n_lines - whole)
        for first in range(0, whole, width):
            part = simd.load(weights, (unit, first), width)
            total = simd.fma(part, simd.load(lines, first, width), total)
        inputs[0, unit] = simd.total(total)


@lean_kernel
def _learn_layer(
    weights: Array, bounds: Array, patterns: Array, rates: Array, leak: float, room: Any
) -> None:
    """Take a step for each pattern, and write the layer's answers from before each step."""
    lines, inputs, outputs, tally = room
    for row in range(len(patterns)):
        n_active = 0.0
        for line in range(lines.size):
            lines[line] = patterns[row, line]
            n_active += lines[line]
        _sum_inputs(weights, lines, inputs)
        for cluster in range(bounds.size - 1):
            first, stop = bounds[cluster], bounds[cluster + 1]
            winner = _strongest(inputs, 0, first, stop)
            outputs[row, winner] = 1
            tally[0] += inputs[0, winner] / (bounds.size - 1)
            for unit in range(first if leak else winner, stop if leak else winner + 1):
                rate = rates[row] if unit == winner else leak * rates[row]
                if rate and n_active:
                    share = rate / n_active
                    for line in range(lines.size):
                        kept = max((1 - rate) * weights[unit, line], _LEAST_WEIGHT)
                        weights[unit, line] = kept + share * lines[line]


class CompetitiveNetwork(Transformer, Learner):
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

    Examples
    --------
    >>> X = [[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]]
    >>> a, b, c, d = CompetitiveNetwork([[2]], random_state=0).fit(X).predict(X).tolist()
    >>> a == b != c == d
    True
    """

    _traits = Traits(takes_bits=True)
    _params: ClassVar[Any] = {
        "layers": params.Allowed(
            "a list of each layer's cluster sizes, such as [[4, 4], [2]]",
            lambda layers: _is_list(layers, _is_layer),
        ),
        "leak": params.number(0, 1),
        "init": params.one_of("auto", "random") | params.ARRAY,
    }
    _state: ClassVar[Any] = {
        "alphabet_": alphabet.TWO_VALUED,
        "cluster_sizes_": Tensor("int64", "clusters"),
        "clusters_per_layer_": Tensor("int64", "layers"),
        "weights_": Tensor("float64", "units features", in_place=True),
        # The matrices of the later layers, end to end.
        "upper_weights_": Tensor("float64", "upper_synapses", in_place=True),
    }
    _history_columns = ("match",)

    alphabet_: str

    def __init__(
        self,
        layers: Any = (8,),
        *,
        n_epochs: int | str = "auto",
        learning_rate: LearningRate = "auto",
        leak: float = 0.0,
        init: Any = "auto",
        threshold: float | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.layers = layers
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.leak = leak
        self.init = init
        self.threshold = threshold
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Train all layers together, from a fresh start."""
        return self._learn(X, None, partial=False)

    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Make one pass over more patterns."""
        return self._learn(X, None, partial=True)

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Return the last layer's pattern: 1 for each cluster's winner, and 0 for the others."""
        self._require_fitted()
        X = check_rows(self, X)
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        return _pattern_of(self._winning_units(X, -1), self._n_features_out, dtype)

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the last layer's `winners`, as a vector if it has one cluster."""
        winners = self.winners(X)
        return winners[:, 0] if winners.shape[1] == 1 else winners

    @rowwise
    def winners(self, X: ArrayLike, layer: int = -1) -> Array:
        """Return, for each row and each cluster of a layer, the winner's place in its cluster."""
        self._require_fitted()
        n_layers = len(self.clusters_per_layer_)
        if not params.integer(-n_layers).accepts(layer) or layer >= n_layers:
            raise ValueError(f"layer must be the index of one of {n_layers} layers, not {layer!r}.")
        units = self._winning_units(check_rows(self, X), layer)
        return np.asarray(units - self._ready_layers[layer][1][:-1])

    @fitted_property
    def layer_weights_(self) -> list[Array]:
        """Each layer's weights, of shape (units, inputs), its clusters one after another."""
        return self._layers()

    def _layers(self) -> list[Array]:
        matrices, start = [self.weights_], 0
        for bounds in self._bounds()[1:]:
            stop = start + bounds[-1] * len(matrices[-1])
            matrices.append(self.upper_weights_[start:stop].reshape(bounds[-1], -1))
            start = stop
        return matrices

    @property
    def _n_features_out(self) -> int:
        return int(self._bounds()[-1][-1])

    def _bounds(self) -> list[Array]:
        """Return, for each layer, where its clusters start and where the last one ends."""
        sizes, ends = self.cluster_sizes_.tolist(), self.clusters_per_layer_.cumsum().tolist()
        layers = (sizes[start:stop] for start, stop in itertools.pairwise([0, *ends]))
        return [np.array([0, *itertools.accumulate(layer)]) for layer in layers]

    def _active_lines(self, X: Array, known: str) -> tuple[Array, str]:
        if X.dtype.kind == "f":
            as_floats(X)
        bits = alphabet.binarise(X, self.threshold)
        return read_only(bits == 1), alphabet.require_two_valued(bits, known)

    def _prepare(self) -> None:
        # Filled by the first answer, so that a stream of single rows does not pay for it.
        self._ready_layers: list[tuple[Array, Array]] = []

    def _winning_units(self, X: Array, layer: int) -> Array:
        if not self._ready_layers:
            tiles = (pairwise.lay_out(matrix, pairwise.PRODUCTS) for matrix in self._layers())
            self._ready_layers[:] = list(zip(tiles, self._bounds(), strict=True))
        *lower, last = self._ready_layers[: layer % len(self._ready_layers) + 1]

        def respond(patterns: Array) -> Array:
            for tiles, bounds in lower:
                patterns = _pattern_of(_respond(tiles, bounds, patterns), bounds[-1])
            return _respond(*last, patterns)

        block = block_rows(2 * (self.weights_.size + self.upper_weights_.size), least=8)
        return map_rows(respond, self._active_lines(X, "ones")[0], block, self.n_jobs)

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        X = check_rows(self, X, reset=reset)
        patterns, self.alphabet_ = self._active_lines(X, "ones" if reset else self.alphabet_)
        return Batch(patterns)

    def _initialise(self, batch: Batch) -> None:
        layers = [np.array(layer, np.int64, ndmin=1) for layer in self.layers]
        self.cluster_sizes_ = np.concatenate(layers)
        self.clusters_per_layer_ = np.array([len(sizes) for sizes in layers])
        widths = np.array([self.n_features_in_, *(sizes.sum(dtype=float) for sizes in layers)])
        require_memory(24 * widths[1:] @ widths[:-1], "The weights of these layers")
        if not isinstance(self.init, str) and len(self.init) != len(layers):
            raise ValueError(f"init needs one array for each of the {len(layers)} layers.")
        patterns, matrices = batch.sample(_ROWS_FOR_SEEDING, self.seed_).X, []
        patterns = patterns[patterns.any(axis=1)]
        for layer, bounds in enumerate(self._bounds()):
            matrices.append(self._start_layer(layer, layers[layer], patterns))
            if layer + 1 < len(layers):
                tiles = pairwise.lay_out(matrices[-1], pairwise.PRODUCTS)
                patterns = _pattern_of(_respond(tiles, bounds, patterns), bounds[-1])
        self.weights_ = matrices[0]
        self.upper_weights_ = np.concatenate([[], *(matrix.ravel() for matrix in matrices[1:])])

    def _start_layer(self, layer: int, sizes: Array, patterns: Array) -> Array:
        shape, rng = (int(sizes.sum()), patterns.shape[1]), random.generator(self.seed_, layer)
        if not isinstance(self.init, str):
            weights = as_floats(check_matrix(self.init[layer], "init"), "init", dtype=np.float64)
            if weights.shape != shape or (weights < 0).any() or not weights.any(axis=1).all():
                raise ValueError(
                    f"init[{layer}] must have shape {shape}, no negative weight and no zero row."
                )
            return _shares(weights)
        weights = _shares(1 - rng.random(shape))
        if self.init == "random" or not len(patterns):
            return weights
        targets = read_only(_shares(patterns))
        seeds = [spread_prototypes(targets, int(n), random.draw_seed(rng)) for n in sizes]
        return _shares(_SCATTER * weights + (1 - _SCATTER) * np.concatenate(seeds).clip(0))

    def _stream_horizon(self) -> int:
        return max(5000, 500 * int(self.cluster_sizes_.max()))

    def _auto_epochs(self, batch: Batch) -> int:
        return int(np.clip(-(-self._stream_horizon() // batch.n_rows), 2, 200))

    def _auto_rate(self) -> schedules.Schedule:
        return schedules.exponential(0.2, 0.002)

    def _step_work(self, batch: Batch) -> float:
        return 4.0 * (self.weights_.size + self.upper_weights_.size)

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        patterns, rates = batch.X[batch.order[start:stop]], self._rates(stop - start)
        if rates.max() > 1:
            raise ValueError(f"learning_rate must be at most 1, not {rates.max():g}.")
        batch.notes["learning_rate"] = float(rates[-1])
        rates, tally, winners = rates * patterns.any(axis=1), batch.tally, []
        # No layer depends on a later one, so each can take the whole slice in turn.
        for weights, bounds in zip(self._layers(), self._bounds(), strict=True):
            outputs = np.zeros((len(patterns), len(weights)), bool)
            room = np.empty(weights.shape[1]), np.empty((1, len(weights))), outputs, tally
            _learn_layer(weights, bounds, read_only(patterns), rates, float(self.leak), room)
            patterns, tally = outputs, np.zeros(1)
            winners.append(np.flatnonzero(patterns[-1]) - bounds[:-1])
        batch.notes.update(winner=int(winners[0][0]), winners=np.concatenate(winners))

    def _snapshot(self) -> dict[str, Any]:
        layers = self._layers()
        return {"weights": layers if len(layers) > 1 else layers[0]}

    def _check_consistency(self) -> None:
        sizes, counts = self.cluster_sizes_, self.clusters_per_layer_
        n_weights = self.weights_.size + self.upper_weights_.size
        is_sized = len(counts) > 0 and ((sizes > 0) & (sizes <= n_weights)).all()
        if not (is_sized and (counts > 0).all() and sum(counts.tolist()) == len(sizes)):
            raise ValueError("cluster_sizes_ and clusters_per_layer_ do not describe layers.")
        widths = np.array([bounds[-1] for bounds in self._bounds()])
        if (widths[0], widths[1:] @ widths[:-1]) != (len(self.weights_), len(self.upper_weights_)):
            raise ValueError("weights_ and upper_weights_ do not fit cluster_sizes_.")
        if self.warmup_X_ is not None and self.warmup_X_.dtype != bool:
            raise ValueError("warmup_X_ must be boolean.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _shares(rows: Array) -> Array:
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))
