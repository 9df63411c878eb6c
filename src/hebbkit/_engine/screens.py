"""Prototypes laid out for `screening`, with the bounds on rounding that keep the search exact."""

import functools
import threading
from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine import metrics, screening
from hebbkit._engine.arrays import Array, aligned_zeros, read_only, round_up
from hebbkit._engine.byte_codes import HUGE, SLACK, ByteCodes
from hebbkit._engine.random import sample_rows
from hebbkit._engine.screening import CHUNK, QUERIES, TILE, TURN, Frame, Workspace
from hebbkit._engine.threads import block_rows, map_blocks

_ROUNDING = 2.0**-24
RESIDUAL_BYTES = 8
_WAITING_ROOM = 4 * CHUNK * QUERIES

_scratch = threading.local()
# Training lays out as many prototypes again in each epoch.
_sampled_places = functools.lru_cache(maxsize=8)(sample_rows)


def _workspace(width: int, dtype: np.dtype[Any], k: int) -> Workspace:
    """Return this thread's room, which is kept until a search of other sizes comes."""
    if getattr(_scratch, "sizes", None) != (width, dtype, k):

        def floats(*shape: int) -> Array:
            return aligned_zeros(shape, np.float32)

        _scratch.sizes = width, dtype, k
        _scratch.work = Workspace(
            turned=floats(QUERIES, TURN),
            staged=aligned_zeros((width, QUERIES), dtype),
            scores=floats(CHUNK, QUERIES),
            tile_minima=floats(CHUNK // TILE, QUERIES),
            minima=floats(k, QUERIES),
            limits=floats(QUERIES),
            terms=np.zeros((3, QUERIES)),
            found=(np.empty(_WAITING_ROOM, np.int64), np.empty(_WAITING_ROOM, np.float32)),
        )
    work: Workspace = _scratch.work
    return work


def _spread_sample(rows: Array, most: int) -> Array:
    return rows[_sampled_places(len(rows), most)]


class Subspace(NamedTuple):
    """Roughly the first principal axes, with the share of the variance that they hold."""

    mean: Array
    axes: Array
    share: float

    @staticmethod
    def greatest_share(prototypes: Array, metric: int, n_axes: int) -> float:
        """Estimate quickly the most that so many axes can hold.

        By Cauchy's inequality that is the root of ``n_axes`` times the sum of all squared shares,
        and that sum is about the mean squared cosine between two centred rows.
        """
        sample = _spread_sample(prototypes, 96)
        sample = metrics.unit_rows(sample) if metric == metrics.COSINE else sample
        units = metrics.unit_rows(sample - sample.mean(axis=0, dtype=np.float64))
        squares = np.square(units @ units.T)
        return float(np.sqrt(n_axes * (squares.sum() - squares.trace()) / squares.size))

    @classmethod
    def of(cls, prototypes: Array, metric: int, n_axes: int) -> "Subspace":
        """Find them from a sample, by power iteration."""
        sample = _spread_sample(prototypes, 2048)
        sample = metrics.unit_rows(sample) if metric == metrics.COSINE else sample
        mean = sample.mean(axis=0, dtype=np.float64)
        reach = max((sample.max(axis=0) - mean).max(), (mean - sample.min(axis=0)).max())
        sample = _moved(sample, mean, 1 / max(float(reach), 1e-300))
        # Rows that did not choose the axes say how well they fit.
        unused = sample_rows(len(sample), len(sample) // 7)
        held_out, sample = sample[unused], np.delete(sample, unused, axis=0)
        rng = np.random.default_rng(0)
        axes = rng.standard_normal((sample.shape[1], n_axes), np.float32)
        for _ in range(2):
            axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
        # Every axis gets a like share of the variance, as bytes need.
        axes = axes @ np.linalg.qr(rng.standard_normal((n_axes, n_axes)))[0].astype(np.float32)
        along = held_out @ axes
        return cls(mean, axes, float(np.vdot(along, along) / (np.vdot(held_out, held_out) or 1)))


class Screen:
    """Bounds distances from below by the same sums in float32 or in bytes, centred and scaled.

    With a ``subspace``, a row is replaced by its coordinates in it and the length of the rest. The
    Euclidean distance between two such rows is at most the true one, and much cheaper.
    """

    def __init__(
        self,
        prototypes: Array,
        metric: int,
        has_gaps: bool,
        n_jobs: int | None,
        subspace: Subspace | None = None,
        in_bytes: bool = False,
    ) -> None:
        axes = subspace.axes if subspace else None
        self._prototypes, self._metric, self._has_gaps = prototypes, metric, has_gaps
        self._axes = None if axes is None else np.ascontiguousarray(axes)
        n_prototypes, n_features = prototypes.shape
        # One large coordinate would make all bytes coarse, so there the residual takes several.
        self._n_residuals = 0 if axes is None else RESIDUAL_BYTES if in_bytes else 1
        self.width = n_features if axes is None else axes.shape[1] + self._n_residuals
        forms = {metrics.MANHATTAN: screening.ABSOLUTES, metrics.HAMMING: screening.MISMATCHES}
        self._form = forms.get(metric, screening.SQUARES if has_gaps else screening.PRODUCTS)
        self._centre, self._scale = np.zeros(n_features), 1.0
        if metric in (metrics.EUCLIDEAN, metrics.MANHATTAN):
            sample = np.nan_to_num(_spread_sample(prototypes, 31).astype(np.float64))
            # A median, so that one outlier does not cost all other rows their precision.
            self._centre = np.sort(sample, axis=0)[len(sample) // 2]
            reach = np.abs(sample - self._centre).max() or np.abs(self._centre).max() or 1.0
            self._scale = 2.0 ** -np.clip(np.round(np.log2(reach)), -500, 500)
        if subspace:
            self._centre = subspace.mean
        elif in_bytes and metric == metrics.COSINE:
            self._centre = metrics.unit_rows(_spread_sample(prototypes, 31)).mean(axis=0)
        # A residual's length is a difference of squares, so it is rounded up by this share of them.
        self._padding = 0.0 if axes is None else _ROUNDING * (16 * n_features**0.5 + n_features / 8)
        error = _ROUNDING * (2 * self.width + 16) + 3 * self._padding
        self._slope = (
            0.0 if metric == metrics.HAMMING else (self._form == screening.PRODUCTS) - error
        )
        units = {metrics.EUCLIDEAN: self._scale**2, metrics.COSINE: 2.0}
        self._unit = float(units.get(metric, self._scale) * (1 + 16 * _ROUNDING))
        self._layout: tuple[Array, Array] | ByteCodes
        n_places = round_up(n_prototypes, TILE)
        if in_bytes:
            self._form, self._slope = screening.BYTE_PRODUCTS, 1 - 2 * error
            self._unit *= 1 + 2 * SLACK
            self._layout = ByteCodes.zeros(n_places, self.width)
        else:
            table = np.zeros((n_places, self.width), np.float32)
            self._layout = table, np.full(n_places, np.inf, np.float32)
        map_blocks(self._lay_out, n_prototypes, block_rows(32 * n_features), n_jobs)

    def _coordinates(self, rows: Array) -> tuple[Array, Array, float]:
        """Return rows, a centre and a scale that give the coordinates that are screened."""
        if self._metric == metrics.COSINE:
            rows = metrics.unit_rows(rows)
        if self._axes is None:
            return rows, self._centre, float(self._scale)
        moved = _moved(rows, self._centre, self._scale)
        with np.errstate(over="ignore", invalid="ignore"):
            short = np.empty((len(rows), self.width), np.float32)
            short[:, : -self._n_residuals] = along = moved @ self._axes
            rest = (1 + self._padding) * np.vecdot(moved, moved) - np.vecdot(along, along)
            short[:, -self._n_residuals :] = np.sqrt(rest / self._n_residuals)[:, None]
        short[np.isnan(short)] = np.inf
        return short, np.zeros(self.width), 1.0

    def _lay_out(self, rows: slice) -> None:
        coordinates = self._coordinates(self._prototypes[rows])
        if isinstance(self._layout, ByteCodes):
            self._layout.write(rows.start, *coordinates, self._slope)
            return
        table, (tables, offsets) = _moved(*coordinates), self._layout
        with np.errstate(over="ignore"):
            present = np.where(np.isnan(table), 0, table) if self._has_gaps else table
            is_linear = self._form == screening.ABSOLUTES
            sizes = np.abs(present).sum(axis=1) if is_linear else np.vecdot(present, present)
        offsets[rows] = screening.share_of_bound(sizes, self._slope)
        table[~(sizes < HUGE)] = 0 if self._form == screening.PRODUCTS else np.nan
        np.multiply(table, -2 if self._form == screening.PRODUCTS else 1, out=tables[rows])

    def search(self, X: Array, distances: Array, indices: Array, most: int = 1 << 30) -> bool:
        """Fill empty heaps for a block of queries. Give up past ``most`` exact distances a row."""
        rows, centre, scale = self._coordinates(X)
        frame = Frame(centre, float(scale), float(self._slope), self._unit)
        queries: Array | ByteCodes = read_only(rows)
        if isinstance(self._layout, ByteCodes):
            queries = ByteCodes.zeros(len(rows), self.width)
            queries.write(0, rows, centre, scale, self._slope)
        table, exact = self._layout[0], (X, self._prototypes, self._metric, self._has_gaps)
        work = _workspace(table.shape[1], table.dtype, distances.shape[1])
        search = screening.searcher(self._form)
        return search(queries, frame, self._layout, exact, (distances, indices), work, most)


def _moved(rows: Array, centre: Array, scale: float) -> Array:
    moved = np.empty(rows.shape, np.float32)
    screening.move(read_only(rows), centre, scale, moved)
    return moved
