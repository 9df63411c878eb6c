"""Prepares a problem once, and runs reads on it: a network's tour, then the local search."""

import math
import time
from typing import NamedTuple

import numpy as np

from hebbkit._engine import random
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.driver import slices
from hebbkit._engine.nearest import Nearest
from hebbkit._engine.threads import map_rows
from hebbkit.optimize import _tour_kernels, _tour_networks
from hebbkit.optimize._tour_kernels import KICKS, Route
from hebbkit.optimize.tour_problem import TourProblem

_NEAREST, _FARTHER, _THINNING = 10, 3, 6
_STEP_WORK, _ENDLESS = 2000, 1 << 62


class Read(NamedTuple):
    """A tour, its length, and the (stage, kicks, length) of the way to it."""

    order: Array
    length: float
    stages: list[tuple[str, int, float]]


class Search:
    """What the reads of one problem share. It needs four cities or more."""

    def __init__(self, problem: TourProblem, method: str, polish: bool, n_jobs: int | None) -> None:
        self._problem, self._method = problem, method
        points = _locate(problem)
        self._layout = (
            problem.distance_matrix() if method == "hopfield" else _tour_networks.flatten(points)
        )
        self._near = _candidates(problem, points, n_jobs) if polish else None

    def read(self, seed: int, number: int, n_kicks: int, deadline: float = math.inf) -> Read:
        """Find one tour. No kick starts after the deadline."""
        key = random.draw_seed(random.generator(seed, number))
        is_hopfield = self._method == "hopfield"
        network = _tour_networks.hopfield_tank if is_hopfield else _tour_networks.kohonen_ring
        order = network(self._layout, key)
        stages = [(self._method, 0, self._problem.length(order))]
        if self._near is not None:
            route, goal = Route.of(order), 0
            while True:
                self._advance(route, key, goal, deadline)
                order, done = route.order, int(route.counts[KICKS])
                stages.append(("kicks" if goal else "descent", done, self._problem.length(order)))
                if done >= n_kicks or time.perf_counter() >= deadline:
                    break
                goal = min(n_kicks, max(16, 2 * goal))
        return Read(order, stages[-1][2], stages)

    def _advance(self, route: Route, key: int, n_kicks: int, deadline: float) -> None:
        table, metric, _ = self._problem._rule
        assert self._near is not None
        for start, stop in slices(_ENDLESS, _STEP_WORK, longest=20_000):
            goal = n_kicks if time.perf_counter() < deadline else 0
            if _tour_kernels.search(table, metric, self._near, route, key, goal, stop - start):
                return


def _locate(problem: TourProblem) -> Array:
    """Return points whose Euclidean distances follow the problem's."""
    table = problem._rule[0]
    if problem.metric == "explicit":
        return _tour_networks.embed(table)
    if problem.metric == "GEO":
        (cos_north, cos_east), (sin_north, sin_east) = np.cos(table.T), np.sin(table.T)
        return np.column_stack([cos_north * cos_east, cos_north * sin_east, sin_north])
    return table


def _candidates(problem: TourProblem, points: Array, n_jobs: int | None) -> Array:
    """List the cities that each may be joined to, nearest first.

    Besides its nearest, a city gets a few from ever thinner samples, which lead out of a cluster.
    """
    cities = np.arange(problem.n_cities)
    sample, count, lists = random.generator(0).permutation(cities), _NEAREST + 1, []
    while len(sample) > _FARTHER:
        lists.append(sample[_nearest(problem, points, sample, min(count, len(sample)), n_jobs)])
        sample, count = sample[: len(sample) // _THINNING], _FARTHER
    near = np.sort(np.hstack(lists), axis=1)
    distances = problem._between(np.broadcast_to(cities[:, None], near.shape), near)
    distances[(near == cities[:, None]) | (np.diff(near, axis=1, prepend=-1) == 0)] = np.inf
    ranks = np.argsort(distances, axis=1, kind="stable")
    return read_only(np.take_along_axis(near, ranks, axis=1), np.int64)


def _nearest(
    problem: TourProblem, points: Array, among: Array, count: int, n_jobs: int | None
) -> Array:
    if problem.distances is None:
        return Nearest(points[among]).search(points, count, n_jobs)[1]

    def pick(rows: Array) -> Array:
        return np.argpartition(rows[:, among], count - 1, axis=1)[:, :count].copy()

    return map_rows(pick, problem.distances, 256, n_jobs)
