"""Ising, QUBO and Max-Cut problems, solved by the dynamics of Hopfield and Boltzmann networks."""

import dataclasses
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack

import numpy as np

from hebbkit._data import active_client
from hebbkit._data.device_matrix import takes_tensors
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.replicas import LANES
from hebbkit._engine.threads import count_threads
from hebbkit._ops import Ops, ops_on
from hebbkit._schema import params
from hebbkit.optimize import _annealing, _constraints, _graphs, _methods, _problem
from hebbkit.optimize._constraints import Constraints, InfeasibleError
from hebbkit.optimize._goal import Goal
from hebbkit.optimize._problem import Problem

_DEFAULT_READS, _DEFAULT_SWEEPS = 64, 1000
# A read under constraints runs by itself, so there are fewer and longer ones.
_CONSTRAINED_READS, _READS_A_THREAD, _CONSTRAINED_PROPOSALS = (
    8,
    2,
    2_000_000,
)


class Options(TypedDict, total=False):
    """The options of all three solvers, which `solve_ising` describes."""

    method: str
    constraints: Any
    init: Any
    target: float | None
    n_reads: int | None
    n_sweeps: int | None
    time_limit: float | None
    temperatures: tuple[float, float] | None
    random_state: Any
    n_jobs: int | None
    device: Any


@dataclass(frozen=True)
class Solution:
    """The reads of a solver, best first. Those that break a constraint come last."""

    #: One state for each read, with a column for each of ``variables``.
    states: Array = field(repr=False)
    #: The exact value of each state.
    values: Array = field(repr=False)
    variables: Sequence[Hashable] = field(repr=False)
    #: Records of "sweep", "temperature", and the "best" and "mean" value among the reads then.
    history: Array = field(repr=False)
    #: Whether each read satisfies the constraints.
    feasible: Array = field(repr=False)
    #: The seconds after which a read reached ``target``, or None.
    reached_after: float | None = None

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


@takes_tensors
def solve_ising(h: Any, J: Any, *, maximize: bool = False, **options: Unpack[Options]) -> Solution:
    r"""Find spins of -1 and 1 that minimise :math:`\sum_i h_i s_i + \sum_{ij} J_{ij} s_i s_j`.

    Every entry of J counts, so give each coupling once, or half of it on each side.

    Parameters
    ----------
    h : array of shape (n,), dict, or None
    J : array or SciPy sparse matrix of shape (n, n), dict with pairs as keys, or None
        Also a networkx graph, or a list of (i, j, coupling). The keys of dicts are positions if
        they are whole numbers, and else any labels.
    maximize : bool
    method : {"auto", "anneal", "population", "hopfield", "mean_field"}
        "anneal" makes Metropolis flips at a falling temperature. "population" then lets the reads
        improve each other, and needs a time limit; "auto" takes it if there is one. "hopfield"
        makes only flips that improve the value, and "mean_field" has graded units with a rising
        gain. Each ends in a local optimum.
    constraints : `scipy.optimize.LinearConstraint`, or a list or dict of them
        With a column for each variable. If no read satisfies them, an `InfeasibleError` says so.
    init : array of shape (n,) or (states, n), dict by variable, or `Solution`
        Where the reads start. By default they then start cooler, and none ends worse.
    target : float, optional
        Stop once a read is this good. ``reached_after`` then has the seconds.
    n_reads : int
        Runs: 64 by default, or with a time limit 32 for each thread. They run in groups of 32.
        Under constraints 8, or with a time limit 2 for each thread.
    n_sweeps : int
        Turns for each variable in a run: 1,000 by default, and more in a small constrained problem.
    time_limit : float, optional
        Seconds to spend in place of ``n_sweeps``, after any compiling. The result then depends on
        the machine's speed.
    temperatures : (first, last), optional
        By default they come from the barriers around the problem's local optima.
    random_state, n_jobs
        A seed gives the same reads on any number of threads, and on the workers of a Dask
        client, which are used if one is active.
    device : str or torch.device, optional
        Runs "anneal" or "hopfield" on this PyTorch device, such as "cuda", without constraints.
        By default there are then 32 reads for each of a GPU's processors, since fewer take no less
        time. Past about 30,000 variables there are fewer, to save memory.

    Notes
    -----
    A sparse matrix with under 6% of the couplings is never made dense. A dict has the variables
    that it names, and the solution's ``variables`` lists them: whole numbers rising, and other keys
    as they came. Values are recomputed from the states in float64. ``history`` has up to a hundred
    stages.

    Reads run 32 at a time in vector lanes, so fewer are no faster. The default temperatures are
    those at which local optima would accept 16% and 0.01% of uphill flips. Reads from ``init``
    start at the middle temperature. With fractional couplings, ``target`` is met within a
    millionth. When the other reads then stop depends on the machine.

    "population" first removes, exactly, each variable that has at most three couplings, and
    anneals. On a flat network with long paths, such as a lattice, it then joins neighbours on which
    a few reads agree, anneals the small network of those clusters, and lets the child replace a
    parent. On any other sparse network, it reheats the best read in all lanes, and takes over each
    cluster that comes out better. On a dense one it runs single long reads. A search that has
    stalled starts again, and keeps its best reads. There are at most ``n_reads``, and they are not
    independent.

    Constraints apply to bits in `solve_qubo`, and else to spins. A dict names them. A group with
    exactly one unit on becomes a Potts unit, and one with exactly k on moves by swaps. A count
    across such groups, such as a permutation's column, is kept by exchanges between two groups and
    a penalty. Any other row gets a penalty on its excess, which rises while the row is broken and
    falls while none is. A row of whole numbers holds exactly, and any other to a billionth of its
    size. Reads then run one at a time, and each gives the best feasible state that it has met. An
    `InfeasibleError` has the reads as ``solution``.

    Examples
    --------
    >>> solve_ising({"a": 0.5}, {("a", "b"): 1, ("b", "c"): -2}).assignment
    {'a': -1, 'b': 1, 'c': 1}
    """
    J, nodes = _graphs.couplings_as_pairs(J, "J")
    if nodes is not None and (h is None or isinstance(h, Mapping)):
        h = nodes | dict(h or {})
    return solve(Problem(*_problem.read(J, "J", h)), maximize, **options)


@takes_tensors
def solve_qubo(Q: Any, *, maximize: bool = False, **options: Unpack[Options]) -> Solution:
    """Find bits x that minimise ``x' Q x``. Q and the options are as J and those of `solve_ising`.

    >>> solve_qubo([[-3, 4, 0], [0, -2, 1], [0, 0, -2]])
    Solution(value=-5, state=[1 0 1], n_reads=64)
    """
    Q, nodes = _graphs.couplings_as_pairs(Q, "Q")
    return solve(Problem(*_problem.read(Q, "Q", nodes), is_binary=True), maximize, **options)


@takes_tensors
def max_cut(W: Any, **options: Unpack[Options]) -> Solution:
    """Split a graph's nodes into the sides -1 and 1, with the most weight between the two.

    W is a matrix or dict of weights, a networkx graph, or a list of (i, j) or (i, j, weight). An
    edge counts once, whether it is given in one direction or in both.
    The options are those of `solve_ising`.

    W may also be a dataframe with the columns "source", "target" and perhaps "weight".

    >>> max_cut({(0, 1): 1, (1, 2): 1, (0, 2): 3}).value
    4.0
    """
    pairs, nodes = _graphs.graph_as_pairs(W)
    matrix, linear, variables = _problem.read(pairs, "W", nodes)
    edges = _graphs.each_edge_once(matrix, variables)
    problem = Problem(edges * -0.5, linear, variables, constant=edges.sum() / 2)
    return solve(problem, True, **options)


def solve(
    problem: Problem,
    maximize: bool,
    *,
    method: str = "auto",
    constraints: Any = None,
    init: Any = None,
    target: float | None = None,
    n_reads: int | None = None,
    n_sweeps: int | None = None,
    time_limit: float | None = None,
    temperatures: tuple[float, float] | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    device: Any = None,
) -> Solution:
    """Solve a problem that has been read. `solve_ising` has the options."""
    params.FLAG.check("maximize", maximize)
    params.one_of("auto", "anneal", "population", "hopfield", "mean_field").check("method", method)
    (params.number() | params.NONE).check("target", target)
    (params.integer(1) | params.NONE).check("n_reads", n_reads)
    (params.integer(1) | params.NONE).check("n_sweeps", n_sweeps)
    (params.number(above=0) | params.NONE).check("time_limit", time_limit)
    (_TEMPERATURES | params.NONE).check("temperatures", temperatures)
    params.RANDOM_STATE.check("random_state", random_state)
    params.N_JOBS.check("n_jobs", n_jobs)
    params.DEVICE.check("device", device)
    if n_sweeps and time_limit:
        raise ValueError("Give n_sweeps or time_limit, not both.")
    size, limits = len(problem.linear), None
    if constraints is not None and (
        not isinstance(constraints, list | tuple | dict) or constraints
    ):
        limits = _constraints.read(constraints, size, is_binary=problem.is_binary)
    ops = ops_on(device, n_jobs)
    method = _choose_method(method, time_limit, limits, ops)
    client = active_client() if device is None else None
    n_threads = (client and sum(client.nthreads().values())) or count_threads(n_jobs)
    block = LANES if limits is None else 1
    if device is not None:
        from hebbkit._ops.torch.replicas import count_copies

        usual_reads, usual_sweeps = count_copies(ops.device, size), 0
    elif limits is None:
        usual_reads, usual_sweeps = LANES * n_threads if time_limit else _DEFAULT_READS, 0
    else:
        usual_reads = _READS_A_THREAD * n_threads if time_limit else _CONSTRAINED_READS
        usual_sweeps = min(_CONSTRAINED_PROPOSALS // size, 20 * _DEFAULT_SWEEPS)
    n_reads = int(n_reads or usual_reads)
    n_groups = math.ceil(n_reads / block)
    require_memory(20.0 * block * n_groups * size, f"{n_reads:,} reads")
    if n_sweeps:
        sweeps = _annealing.BYTES_A_SWEEP * n_sweeps * min(n_groups, n_threads)
        require_memory(sweeps, f"n_sweeps={n_sweeps:,}", "Use time_limit instead.")

    sign, (weights, bias, constant) = -1.0 if maximize else 1.0, problem.as_network()
    rounding = 1e-12 * (abs(weights).sum() + np.abs(bias).sum() + abs(constant))
    if target is not None and limits is None and (weights.data * 8 % 1).any():
        # The search has such energies in float32.
        rounding += 1e-6 * abs(target - constant)
    goal = Goal() if target is None else Goal(sign * (target - constant) + rounding)
    starts = None if init is None else _read_starts(init, problem)
    if starts is not None:
        # There may be fewer reads than starts, so the best come first.
        ranked = _solution(problem, _methods.Found(starts, np.zeros((0, 4))), limits, sign, 0, ops)
        starts = np.where(ranked.states > 0, 1, -1).astype(np.int8)
    request = _methods.Request(
        weights=sign * weights,
        bias=sign * bias,
        method=method,
        n_reads=n_reads,
        n_sweeps=int(n_sweeps or max(usual_sweeps, _DEFAULT_SWEEPS)),
        time_limit=time_limit,
        temperatures=temperatures,
        starts=starts,
        goal=goal,
        seed=random.draw_seed(random_state),
        n_threads=n_threads,
        ops=ops,
        has_cluster=client is not None,
    )
    with serial_blas:
        if limits is not None:
            found = _methods.under_constraints(request, _constraints.find_structure(limits))
        else:
            found = (_methods.by_population if method == "population" else _methods.by_groups)(
                request
            )
        solution = _solution(problem, found, limits, sign, constant, ops)
    if limits is not None and not solution.feasible[0]:
        raise _none_feasible(solution, limits)
    if target is None or sign * (solution.value - target) > rounding:
        return solution
    goal.see(-math.inf)
    return dataclasses.replace(solution, reached_after=goal.seconds)


def _choose_method(
    method: str, time_limit: float | None, limits: Constraints | None, ops: Ops
) -> str:
    if ops.device is not None:
        if limits is not None or method in ("population", "mean_field"):
            what = f"method={method!r} does" if limits is None else "Constraints do"
            raise ValueError(f"{what} not run on a device. Leave device unset.")
        return "anneal" if method == "auto" else method
    if limits is not None and method not in ("auto", "anneal"):
        raise ValueError(f"method={method!r} takes no constraints. Leave it at 'auto'.")
    if method == "population" and not time_limit:
        raise ValueError("method='population' needs a time_limit.")
    if method == "auto":
        return "population" if time_limit and limits is None else "anneal"
    return method


def _read_starts(init: Any, problem: Problem) -> Array:
    """Return ``init`` as spins, one state a row."""
    if isinstance(init, Solution):
        init = dict(zip(init.variables, init.states.T, strict=True))
    if isinstance(init, Mapping):
        if missing := [variable for variable in problem.variables if variable not in init]:
            raise ValueError(f"init has no value for the variable {missing[0]!r}.")
        init = np.transpose([init[variable] for variable in problem.variables])
    states, off = np.atleast_2d(init), 0 if problem.is_binary else -1
    if states.ndim != 2 or states.shape[1] != len(problem.linear) or not len(states):
        raise ValueError(
            f"init has shape {np.shape(init)}, but there are {len(problem.linear):,} variables."
        )
    if not ((states == 1) | (states == off)).all():
        raise ValueError(f"init must hold only {off} and 1.")
    return np.where(states == 1, 1, -1).astype(np.int8)


def _solution(
    problem: Problem,
    found: _methods.Found,
    limits: Constraints | None,
    sign: float,
    constant: float,
    ops: Ops,
) -> Solution:
    states = (found.spins + 1) // 2 if problem.is_binary else found.spins
    # The states of a block share one pass over the couplings, so blocks must not get too short.
    row_work = min(problem.quadratic.nnz + 16 * states.shape[1], 1 << 18)
    values, feasible = ops.map_rows(problem.values, states, row_work), np.ones(len(states), bool)
    if limits is not None:
        feasible = limits.violations(found.spins > 0).sum(axis=0) == 0
    order, names = np.lexsort((sign * values, ~feasible)), ("sweep", "temperature", "best", "mean")
    columns = *found.stages.T[:2], *(sign * found.stages.T[2:] + constant)
    history = np.array(list(zip(*columns, strict=True)), [(name, float) for name in names])
    states = ops.map_rows(lambda rows: rows.astype(np.int64), states[order], row_work)
    return Solution(states, values[order], problem.variables, history, feasible[order])


def _none_feasible(solution: Solution, limits: Constraints) -> InfeasibleError:
    is_broken = limits.violations(solution.states > 0) > 0
    error = InfeasibleError(
        f"None of {len(solution.values)} reads satisfies the constraints, and most break "
        f"{limits.name(int(is_broken.sum(axis=1).argmax()))}. They may contradict each other, or "
        "need a longer time_limit."
    )
    error.solution = solution
    return error


_TEMPERATURES = params.Allowed(
    "(first, last), two numbers above 0",
    lambda pair: (
        isinstance(pair, tuple | list)
        and len(pair) == 2
        and all(map(params.number(above=0).accepts, pair))
    ),
)
