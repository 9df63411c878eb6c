"""Runs one group of reads from random states down to local minima."""

import itertools
import time
from typing import NamedTuple

import numpy as np

from hebbkit._engine import replicas
from hebbkit._engine.arrays import Array
from hebbkit._engine.random import sample_rows
from hebbkit._engine.replicas import Network, Replicas

# The share of uphill flips that local minima would accept at the first and the last temperature.
_HOT_ACCEPTANCE, _COLD_ACCEPTANCE = 0.16, 1e-4
_WIDEST_LINEAR_RANGE = 500
_PILOT_SWEEPS = 6
_MOST_STAGES, _LEAST_STAGE_SWEEPS = 100, 25
#: A stage holds the temperatures of all its sweeps, in a few arrays.
BYTES_A_SWEEP = 4 * 8 / _MOST_STAGES
_MOST_DESCENT_SWEEPS = 10_000
_PILOT_STREAM = (1 << 62) - 1


class Plan(NamedTuple):
    """What every group of reads does. It runs for ``seconds`` if that is set."""

    network: Network
    method: str
    temperatures: tuple[float, float]
    n_sweeps: int
    seconds: float | None
    seed: int


class Outcome(NamedTuple):
    """A group's best states, one a row, and its (sweeps, temperature, *energies) at each stage."""

    spins: Array
    stages: Array


def choose_temperatures(network: Network, seed: int) -> tuple[float, float]:
    """Return a first and a last temperature, from the barriers around some local minima."""
    pilot = Replicas(network, seed, _PILOT_STREAM)
    pilot.descend(_PILOT_SWEEPS)
    gaps = pilot.gaps().ravel()
    gaps = gaps[gaps > 4 * network.dead_zone / network.scale * (network.weights.dtype.kind == "f")]
    if not gaps.size:
        return 1 / network.scale, 1 / network.scale
    gaps = np.quantile(gaps[sample_rows(len(gaps), 4000)], np.linspace(0, 1, 500), method="nearest")
    candidates = np.geomspace(gaps[0] / 10, gaps[-1], 100)
    accepted = np.exp(np.maximum(-gaps / candidates[:, None], -50)).mean(axis=1)
    targets = np.log([_HOT_ACCEPTANCE, _COLD_ACCEPTANCE])
    hot, cold = np.exp(np.interp(targets, np.log(accepted), np.log(candidates)))
    return float(hot), float(cold)


def _cooling(plan: Plan, progress: Array) -> Array:
    """Cool linearly, which is best on generated problems; over a wide range, by a power of it."""
    hot, cold = plan.temperatures
    power = max(1.0, np.log(hot / cold) / np.log(_WIDEST_LINEAR_RANGE))
    return cold * (1 + ((hot / cold) ** (1 / power) - 1) * (1 - progress)) ** power


class _Run:
    def __init__(self, plan: Plan, group: int) -> None:
        self.plan, self.replicas = plan, Replicas(plan.network, plan.seed, group)
        self.best, self.least = self.replicas.states.copy(), np.full(replicas.LANES, np.inf)
        self.stages: list[Array] = []

    def cool(self, start: float, stop: float, n_sweeps: int) -> None:
        temperatures = _cooling(
            self.plan, start + (stop - start) * np.arange(1, n_sweeps + 1) / n_sweeps
        )
        rule = replicas.MEAN_FIELD if self.plan.method == "mean_field" else replicas.METROPOLIS
        self.replicas.sweep(temperatures, rule)
        self.note(temperatures[-1], keep=rule == replicas.METROPOLIS)

    def note(self, temperature: float, *, keep: bool = True) -> None:
        energies = self.replicas.energies()
        self.stages.append(np.append((self.replicas.n_sweeps, temperature), energies))
        if keep and (is_better := energies < self.least).any():
            np.copyto(self.best, self.replicas.states, where=is_better)
            self.least[is_better] = energies[is_better]

    def settle(self) -> None:
        self.replicas.descend(_MOST_DESCENT_SWEEPS)
        self.note(0.0)


def run_group(plan: Plan, group: int) -> Outcome:
    """Run the `LANES` reads of one group. They depend on nothing but the plan and its number."""
    run = _Run(plan, group)
    if plan.method == "hopfield":
        _descend(run)
    elif plan.seconds is None:
        n_stages = int(np.clip(plan.n_sweeps // _LEAST_STAGE_SWEEPS, 1, _MOST_STAGES))
        ends = [plan.n_sweeps * stage // n_stages for stage in range(n_stages + 1)]
        for start, stop in itertools.pairwise(ends):
            run.cool(start / plan.n_sweeps, stop / plan.n_sweeps, stop - start)
        run.settle()
    else:
        _cool_by_the_clock(run, plan.seconds)
        run.settle()
    # A state that was best at some stage need not be a local minimum yet.
    run.replicas.states[:] = run.best
    run.replicas.descend(_MOST_DESCENT_SWEEPS if plan.method != "hopfield" else 0)
    return Outcome(run.replicas.states.T.astype(np.int8), np.array(run.stages))


def _cool_by_the_clock(run: _Run, seconds: float) -> None:
    began, n_sweeps, pace = time.perf_counter(), 1, 0.0
    for stage in range(_MOST_STAGES):
        started = time.perf_counter()
        progress = (started - began) / seconds
        if stage and progress + pace / seconds >= 1:
            return
        if stage:
            stop = max(progress, (stage + 1) / _MOST_STAGES)
            n_sweeps = max(1, int((stop - progress) * seconds / pace))
        run.cool(progress, min(1.0, progress + n_sweeps * pace / seconds), n_sweeps)
        pace = (time.perf_counter() - started) / n_sweeps


def _descend(run: _Run) -> None:
    """Descend once, or with a time limit from new random states until it is up."""
    plan, began = run.plan, time.perf_counter()
    run.note(0.0)
    run.replicas.descend(plan.n_sweeps)
    run.note(0.0)
    while plan.seconds is not None and time.perf_counter() - began < plan.seconds:
        run.replicas.scatter()
        run.settle()
        del run.stages[-2]
