"""Travelling-salesman tours."""

import math

import numpy as np

from benchmarks.harness import benchmark, figure, race, require
from hebbkit import io
from hebbkit.optimize import solve_tsp

# The proven optimum, and the share by which a tour may exceed it.
_TSPLIB = {
    "burma14": (3323, 0.0),
    "att48": (10628, 0.03),
    "berlin52": (7542, 0.03),
    "kroA100": (21282, 0.03),
    "pr1002": (259045, 0.07),
}


@benchmark
def tsplib(data):
    """five TSPLIB instances, 10 s each"""
    for name, (optimum, most) in _TSPLIB.items():
        problem = io.read_tsplib(data.path(f"tsplib/{name}.tsp"))
        solution = solve_tsp(problem, time_limit=10, random_state=0)
        require(optimum <= solution.length == problem.length(solution.tour), f"length of {name}")
        yield figure(f"{name}, above the optimum", solution.length / optimum - 1, ".2%", most=most)


@benchmark
def many_cities(data):
    """50,000 uniform points, default settings"""
    points = np.random.default_rng(0).random((50_000, 2))
    (timing,) = race(lambda: solve_tsp(points, random_state=0), rounds=2)
    yield figure("seconds", timing.seconds, ".2f")
    # The constant of Beardwood, Halton and Hammersley gives the optimum's limit for many points.
    limit = 0.7124 * math.sqrt(len(points))
    yield figure("above the limit of the optimum", timing.answer.length / limit - 1, ".2%")
