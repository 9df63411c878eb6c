"""Training and measuring a self-organising map, with or without targets."""

import functools
import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.extmath import randomized_svd

from hebbkit import schedules
from hebbkit._base import params
from hebbkit._base.batch import Batch
from hebbkit._base.large import rowwise, summed
from hebbkit._base.learner import LearningRate
from hebbkit._base.targets import check_sample_weight
from hebbkit._base.traits import Traits
from hebbkit._engine import metrics, online
from hebbkit._engine.arrays import Array, read_only
from hebbkit.competitive import _neighborhood, _seeding
from hebbkit.competitive._cells import gather
from hebbkit.competitive._neighborhood import Neighborhood
from hebbkit.competitive._quantizer import Prototypes, unused_in_batches
from hebbkit.competitive.lattice import Lattice

_LENGTH = params.integer(1)
_SHAPE = params.Allowed(
    "(rows, columns)",
    lambda shape: (
        params.ARRAY.accepts(shape) and len(shape) == 2 and all(map(_LENGTH.accepts, shape))
    ),
)
_GRID = params.one_of("rectangular", "hexagonal")
_TOPOLOGY = params.one_of("plane", "torus")
_MOST_AUTO_UNITS = 1600


@functools.lru_cache(maxsize=16)
def _lattice(shape: tuple[int, int], grid: str, topology: str) -> Lattice:
    return Lattice(shape, grid == "hexagonal", topology == "torus")


_grid_of = functools.lru_cache(maxsize=16)(Neighborhood.of)


class Map(Prototypes):
    """Prototypes on a lattice. `SOM` documents the parameters."""

    _traits = Traits(weights="prototypes", topology="lattice", fills_gaps="impute")
    _params: ClassVar[Any] = {
        "shape": _SHAPE | _LENGTH | params.NONE,
        "algorithm": params.one_of("auto", "batch", "online"),
        "grid": _GRID,
        "topology": _TOPOLOGY,
        "neighborhood": params.one_of(*_neighborhood.KINDS),
        "radius": params.AUTO | params.number(1e-6),
        "final_radius": params.AUTO | params.number(1e-6),
        "init": params.one_of("pca", "sample") | params.ARRAY,
    }
    _state: ClassVar[Any] = {"shape_": _SHAPE, "grid_": _GRID, "topology_": _TOPOLOGY}

    #: The automatic number of units over the root of the number of rows, and the final radius.
    _density, _auto_final_radius = 5, 1.0

    shape_: tuple[int, int]

    def __init__(
        self,
        shape: tuple[int, int] | int | None = None,
        *,
        algorithm: str = "auto",
        grid: str = "rectangular",
        topology: str = "plane",
        neighborhood: str = "gaussian",
        radius: float | str = "auto",
        final_radius: float | str = "auto",
        learning_rate: LearningRate = "auto",
        n_epochs: int | str = "auto",
        init: Any = "pca",
        metric: str = "euclidean",
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.shape = shape
        self.algorithm = algorithm
        self.grid = grid
        self.topology = topology
        self.neighborhood = neighborhood
        self.radius = radius
        self.final_radius = final_radius
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.init = init
        self.metric = metric
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def lattice_(self) -> Lattice:
        """The fitted grid, with the units' ``positions`` and the ``edges`` between neighbours."""
        return _lattice((self.shape_[0], self.shape_[1]), self.grid_, self.topology_)

    @rowwise
    def winners(self, X: ArrayLike) -> Array:
        """Return the (row, column) of each row's nearest unit; (-1, -1) for an empty row."""
        units = self._search(self._rows(X))[1]
        return np.where(units < 0, -1, np.hstack(np.divmod(units, self.shape_[1])))

    def hits(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
        """Return how many rows each unit wins, in the shape of the map."""
        return summed(self, "_sum_hits", X, sample_weight)[0].reshape(self.shape_)

    def _sum_hits(self, X: Any, sample_weight: Any) -> tuple[Array]:
        units = self._search(X := self._rows(X))[1][:, 0]
        return (self._count_hits(units, check_sample_weight(X, sample_weight)),)

    def topographic_error(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of rows whose two nearest units are not adjacent.

        On a rectangular grid, diagonal units count as adjacent.
        """
        return self._mean_of("_sum_tears", X, sample_weight)

    def _sum_tears(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        units = self._search(X := self._rows(X), min(2, len(self.weights_)))[1]
        first, second = units[:, 0], units[:, -1]
        is_torn = ~self.lattice_.are_adjacent(first, second) & (first != second)
        return self._sum_over_placed(is_torn, units, check_sample_weight(X, sample_weight))

    def u_matrix(self) -> Array:
        """Return each unit's mean distance to its adjacent units, in the shape of the map."""
        self._require_fitted()
        edges, weights, metric = (
            self.lattice_.edges,
            read_only(self.weights_),
            metrics.METRICS[self.metric_],
        )
        lengths = metrics.of_pairs(
            weights, edges[:, 0].copy(), weights, edges[:, 1].copy(), metric, False
        )
        lengths = metrics.finish(lengths, metric, self.n_features_in_)
        totals = np.bincount(edges.ravel(), np.repeat(lengths, 2), len(weights))
        counts = np.bincount(edges.ravel(), minlength=len(weights))
        return (totals / np.maximum(counts, 1)).reshape(self.shape_)

    def _initialise(self, batch: Batch) -> None:
        self.shape_, self.grid_, self.topology_ = (
            self._choose_shape(batch),
            self.grid,
            self.topology,
        )
        self._start_at(batch, math.prod(self.shape_))
        Map._check_consistency(self)

    def _choose_shape(self, batch: Batch) -> tuple[int, int]:
        shape: Any = self.shape
        if shape is not None:
            return (1, int(shape)) if np.ndim(shape) == 0 else (int(shape[0]), int(shape[1]))
        if not isinstance(self.init, str):
            if np.ndim(self.init) != 3:
                raise ValueError("Give shape=, or an init of shape (rows, columns, features).")
            return len(self.init), len(self.init[0])
        # Vesanto's rule of thumb, with sides in the ratio of the first two principal axes.
        n_units = min(self._density * math.sqrt(batch.n_rows), batch.n_rows, _MOST_AUTO_UNITS)
        n_units = max(n_units, getattr(self, "n_clusters", None) or 1)
        second, first = np.sort(self._extents(batch))[-2:]
        ratio = 1.0 if first == 0 else first / max(second, first / n_units)
        n_rows = max(1, round(math.sqrt(n_units / ratio)))
        if self.grid == "hexagonal" and self.topology == "torus" and n_rows > 1:
            n_rows += n_rows % 2
        return n_rows, math.ceil(n_units / n_rows)

    def _extents(self, batch: Batch) -> Array:
        """Return how far the rows reach along each principal axis, leaving outliers aside."""
        axes = self._principal_axes(batch)[1]
        lengths = np.linalg.norm(axes, axis=1)
        along = _seeding.complete_sample(batch, 2000, 0)[0] @ axes.T
        extents = np.ptp(np.quantile(along, [0.02, 0.98], axis=0), axis=0)
        return np.asarray(extents / np.where(lengths > 0, lengths, 1))

    def _principal_axes(self, batch: Batch) -> tuple[Array, Array]:
        """Return the mean, and four principal axes as long as the deviations along them."""
        rows, weights = _seeding.complete_sample(
            batch, min(20_000, (1 << 20) // self.n_features_in_ + 256), 0
        )
        mean = weights @ rows
        rows -= mean
        rows *= np.sqrt(weights)[:, None]
        if self.n_features_in_ <= 100:
            variances, vectors = np.linalg.eigh(rows.T @ rows)
            axes = (vectors * np.sqrt(np.maximum(variances, 0))).T[:-5:-1]
        else:
            _, deviations, vectors = randomized_svd(
                rows, min(4, len(rows)), n_iter=3, random_state=0
            )
            axes = deviations[:, None] * vectors
        axes = np.pad(axes, ((0, 4 - len(axes)), (0, 0)))
        # The sign of an axis is arbitrary, so fix it.
        return mean, axes * np.sign(axes[np.arange(4), np.abs(axes).argmax(axis=1)])[:, None]

    def _place_units(self, batch: Batch, count: int) -> Array:
        mean, axes = self._principal_axes(batch)
        places = self.lattice_.positions
        longest_first = [0, 1] if self.shape_[1] >= self.shape_[0] else [1, 0]
        if self.topology_ == "torus":
            angles = 2 * np.pi * (places / self.lattice_.periods)[:, longest_first]
            places = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(count, 4)
        else:
            places = places[:, longest_first]
        places = places - places.mean(axis=0)
        places /= np.maximum(places.std(axis=0), 1e-6)
        return mean + places @ axes[: places.shape[1]]

    def _visits_rows(self) -> bool:
        if self.algorithm == "auto":
            return not isinstance(self.learning_rate, str)
        return self.algorithm == "online"

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        return unused_in_batches(self, partial=partial)

    def _auto_epochs(self, batch: Batch) -> int:
        if self._visits_rows():
            return self._epochs_for(250 * len(self.weights_), batch)
        # The more rows a unit has, the more one epoch achieves.
        return int(np.clip(4000 * len(self.weights_) / batch.n_rows, 15, 50))

    def _stream_horizon(self) -> int:
        return 50 * len(self.weights_)

    def _auto_rate(self) -> schedules.Schedule:
        return schedules.exponential(0.5, 0.02)

    def _radius_schedule(self) -> schedules.Schedule:
        longest = max(self.shape_)
        # On a small map, a radius of one unit would drag every unit to the middle.
        auto = min(self._auto_final_radius, longest / 6)
        end = auto if self.final_radius == "auto" else self.final_radius
        if self.neighborhood == "bubble" and self.final_radius == "auto":
            end = 1.5 * float(end)
        is_ordered = not isinstance(self.init, str) or self.init == "pca"
        start = (
            max(longest / (4 if is_ordered else 2), float(end))
            if self.radius == "auto"
            else self.radius
        )
        return schedules.exponential(float(start), float(end))

    def _grid(self, kind: int, dtype: Any = np.float64) -> Neighborhood:
        return _grid_of(self.lattice_, kind, dtype)

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        kind = _neighborhood.KINDS[self.neighborhood]
        radii = self._scheduled(self._radius_schedule(), stop - start, "radius")
        batch.notes["radius"] = radii[-1]
        if batch.order is None:
            cells = gather(batch, self.weights_, self.metric_, self.n_jobs)
            self.weights_ = _neighborhood.smooth(
                self._grid(kind), radii[0], cells, self.weights_, self.n_jobs
            )
            batch.tally[:3] = cells.hits.sum(), *cells.errors
            return
        columns, grid = online.to_columns(self.weights_), self._grid(kind, self.weights_.dtype)
        targets = None if batch.y is None else (batch.y, online.to_columns(self.outputs_))
        steps = self._steps(batch, start, stop)
        batch.notes["winner"] = _neighborhood.organise(
            *steps, columns, grid, radii, targets, batch.tally, online.scratch(columns)
        )
        self.weights_ = online.from_columns(columns, grid.n_units)
        if targets is not None:
            self.outputs_: Array = online.from_columns(targets[1], grid.n_units)

    def _check_consistency(self) -> None:
        if math.prod(self.shape_) != len(self.weights_):
            raise ValueError(f"A map of {self.shape_} cannot have {len(self.weights_)} units.")
        self.lattice_  # noqa: B018 (it refuses a hexagonal torus that does not close)
