"""Ising, QUBO and Max-Cut problems, solved by the dynamics of Hopfield and Boltzmann networks."""

import functools
import math
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack

import numpy as np

from hebbkit._data import active_client, spread
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.replicas import LANES, Network
from hebbkit._engine.threads import count_threads, map_blocks
from hebbkit._schema import params
from hebbkit.optimize import _annealing, _problem
from hebbkit.optimize._problem import Problem

_DEFAULT_READS, _DEFAULT_SWEEPS = 64, 1000


class Options(TypedDict, total=False):
    """The options of all three solvers, which `solve_ising` describes."""

    method: str
    n_reads: int | None
    n_sweeps: int | None
    time_limit: float | None
    temperatures: tuple[float, float] | None
    random_state: Any
    n_jobs: int | None


@dataclass(frozen=True)
class Solution:
    """The reads of a solver, best first."""

    #: One state for each read, with a column for each of ``variables``.
    states: Array = field(repr=False)
    #: The exact value of each state.
    values: Array = field(repr=False)
    variables: Sequence[Hashable] = field(repr=False)
    #: Records of "sweep", "temperature", and the "best" and "mean" value among the reads then.
    history: Array = field(repr=False)

    @property
    def state(self) -> Array:
        """The best state."""
        return self.states[0]

    @property
    def value(self) -> float:
        """The best value."""
        return float(self.values[0])

    @property
    def assignment(self) -> dict[Hashable, int]:
        """The best state, by variable."""
        return dict(zip(self.variables, self.state.tolist(), strict=True))

    def __repr__(self) -> str:
        state = np.array2string(self.state, threshold=20)
        return f"Solution(value={self.value:.12g}, state={state}, n_reads={len(self.values)})"


def solve_ising(h: Any, J: Any, *, maximize: bool = False, **options: Unpack[Options]) -> Solution:
    r"""Find spins of -1 and 1 that minimise :math:`\sum_i h_i s_i + \sum_{ij} J_{ij} s_i s_j`.

    Every entry of J counts, so give each coupling once, or half of it on each side.

    Parameters
    ----------
    h : array of shape (n,), dict, or None
    J : array or SciPy sparse matrix of shape (n, n), dict with pairs as keys, or None
        The keys of dicts are positions if they are whole numbers, and else any labels.
    maximize : bool
    method : {"anneal", "hopfield", "mean_field"}
        Metropolis flips at a falling temperature; only flips that improve the value; or graded
        units with a rising gain and a little noise. Each ends in a local optimum.
    n_reads : int
        Independent runs: 64 by default, or with a time limit 32 for each thread. They run in
        groups of 32.
    n_sweeps : int
        Turns for each variable in a run, 1,000 by default.
    time_limit : float, optional
        Seconds to spend in place of ``n_sweeps``, after any compiling. The result then depends on
        the machine's speed.
    temperatures : (first, last), optional
        By default they come from the barriers around the problem's local optima.
    random_state, n_jobs
        A seed gives the same reads on any number of threads, and on the workers of a Dask
        client, which are used if one is active.

    Examples
    --------
    >>> solve_ising({"a": 0.5}, {("a", "b"): 1, ("b", "c"): -2}).assignment
    {'a': -1, 'b': 1, 'c': 1}
    """
    return _solve(Problem(*_problem.read(J, "J", h)), maximize, **options)


def solve_qubo(Q: Any, *, maximize: bool = False, **options: Unpack[Options]) -> Solution:
    """Find bits x that minimise ``x' Q x``. Q and the options are as J and those of `solve_ising`.

    >>> solve_qubo([[-3, 4, 0], [0, -2, 1], [0, 0, -2]])
    Solution(value=-5, state=[1 0 1], n_reads=64)
    """
    return _solve(Problem(*_problem.read(Q, "Q"), is_binary=True), maximize, **options)


def max_cut(W: Any, **options: Unpack[Options]) -> Solution:
    """Split a graph's nodes into the sides -1 and 1, with the most weight between the two.

    W is a matrix or dict of weights. An edge counts once, whether it is given in one direction or
    in both. The options are those of `solve_ising`.

    >>> max_cut({(0, 1): 1, (1, 2): 1, (0, 2): 3}).value
    4.0
    """
    matrix, linear, variables = _problem.read(W, "W")
    edges = _problem.each_edge_once(matrix, variables)
    problem = Problem(edges * -0.5, linear, variables, constant=edges.sum() / 2)
    return _solve(problem, True, **options)


def _solve(
    problem: Problem,
    maximize: bool,
    *,
    method: str = "anneal",
    n_reads: int | None = None,
    n_sweeps: int | None = None,
    time_limit: float | None = None,
    temperatures: tuple[float, float] | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Solution:
    params.FLAG.check("maximize", maximize)
    params.one_of("anneal", "hopfield", "mean_field").check("method", method)
    (params.integer(1) | params.NONE).check("n_reads", n_reads)
    (params.integer(1) | params.NONE).check("n_sweeps", n_sweeps)
    (params.number(above=0) | params.NONE).check("time_limit", time_limit)
    (_TEMPERATURES | params.NONE).check("temperatures", temperatures)
    params.RANDOM_STATE.check("random_state", random_state)
    params.N_JOBS.check("n_jobs", n_jobs)
    if n_sweeps and time_limit:
        raise ValueError("Give n_sweeps or time_limit, not both.")
    client = active_client()
    n_threads = (client and sum(client.nthreads().values())) or count_threads(n_jobs)
    n_reads = int(n_reads or (LANES * n_threads if time_limit else _DEFAULT_READS))
    n_groups = math.ceil(n_reads / LANES)
    require_memory(20.0 * LANES * n_groups * len(problem.linear), f"{n_reads:,} reads")
    if n_sweeps:
        sweeps = _annealing.BYTES_A_SWEEP * n_sweeps * min(n_groups, n_threads)
        require_memory(sweeps, f"n_sweeps={n_sweeps:,}", "Use time_limit instead.")

    sign, seed = -1.0 if maximize else 1.0, random.draw_seed(random_state)
    weights, bias, constant = problem.as_network()
    network = Network.of(sign * weights, sign * bias, allow_integers=method == "anneal")
    chosen = temperatures or _annealing.choose_temperatures(network, seed)
    plan = _annealing.Plan(network, method, chosen, int(n_sweeps or _DEFAULT_SWEEPS), None, seed)
    if time_limit:
        plan = plan._replace(
            seconds=_seconds_for_a_group(plan, time_limit, math.ceil(n_groups / n_threads))
        )

    run = functools.partial(_run_reads, problem, plan)
    groups = spread(run, n_reads, LANES) if client else map_blocks(run, n_reads, LANES, n_jobs)
    states, values, stages = zip(*groups, strict=True)
    order = np.argsort(sign * np.concatenate(values), kind="stable")
    return Solution(
        np.concatenate(states)[order].astype(np.int64),
        np.concatenate(values)[order],
        problem.variables,
        _history(stages, sign, constant),
    )


_TEMPERATURES = params.Allowed(
    "(first, last), two numbers above 0",
    lambda pair: (
        isinstance(pair, tuple | list)
        and len(pair) == 2
        and all(map(params.number(above=0).accepts, pair))
    ),
)


def _run_reads(problem: Problem, plan: _annealing.Plan, reads: slice) -> tuple[Array, Array, Array]:
    with serial_blas:
        spins, stages = _annealing.run_group(plan, reads.start // LANES)
        states = spins[: reads.stop - reads.start]
        states = (states + 1) // 2 if problem.is_binary else states
        return states, problem.values(states), stages[:, : 2 + len(states)]


def _seconds_for_a_group(plan: _annealing.Plan, time_limit: float, n_rounds: int) -> float:
    """Share the time out, less what a group needs to start and to settle."""
    overhead = math.inf
    with serial_blas:
        # The first trial may have to compile.
        for _ in range(2):
            began = time.perf_counter()
            _annealing.run_group(plan._replace(n_sweeps=1), 0)
            overhead = time.perf_counter() - began
    return max((time_limit - 3 * overhead) / n_rounds - overhead, 1e-6)


def _history(groups: Sequence[Array], sign: float, constant: float) -> Array:
    # Under a time limit groups take different numbers of stages, so pair them off by progress.
    count = min(map(len, groups))
    groups = [
        stages[np.linspace(0, len(stages) - 1, count).round().astype(int)] for stages in groups
    ]
    energies = np.hstack([stages[:, 2:] for stages in groups])
    history = np.empty(count, [(name, float) for name in ("sweep", "temperature", "best", "mean")])
    history["sweep"], history["temperature"] = groups[0][:, :2].T
    history["best"] = sign * energies.min(axis=1) + constant
    history["mean"] = sign * energies.mean(axis=1) + constant
    return history
