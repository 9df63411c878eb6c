import itertools
import math
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hebbkit._engine import driver
from hebbkit.optimize import TourProblem, solve_tsp

SQUARE = np.array([[0, 0], [1, 1], [1, 0], [0, 1]])
METHODS = ["hopfield", "som"]


def scatter(count, dimensions=2, seed=0):
    return np.random.default_rng(seed).random((count, dimensions))


def circle(count):
    angles = np.random.default_rng(0).permutation(count) * 2 * np.pi / count
    return np.column_stack([np.cos(angles), np.sin(angles)]), 2 * count * np.sin(np.pi / count)


def shortest(distances):
    tours = np.pad(list(itertools.permutations(range(1, len(distances)))), ((0, 0), (1, 0)))
    return distances[tours, np.roll(tours, 1, axis=1)].sum(axis=1).min()


def assert_valid(solution, points):
    assert sorted(solution.tour) == list(range(len(points)))
    legs = np.asarray(points, float)[solution.tour] - np.asarray(points)[np.roll(solution.tour, 1)]
    assert solution.length == pytest.approx(np.linalg.norm(legs, axis=1).sum())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize("scale", [1, 1000, 1e-200, 1e100])
def test_the_corners_of_a_square_at_any_scale(method, polish, scale):
    solution = solve_tsp(SQUARE * scale, method=method, polish=polish, random_state=0)
    assert solution.state.tolist() == [0, 2, 1, 3]
    assert solution.value / scale == pytest.approx(4)


@pytest.mark.parametrize("count", range(4, 10))
def test_small_tours_are_optimal(count):
    for seed in range(3):
        points = scatter(count, seed=seed)
        assert solve_tsp(points, random_state=0).length == pytest.approx(
            shortest(cdist(points, points))
        )
        uneven = np.triu(scatter(count, count, seed), 1)
        uneven += uneven.T
        assert solve_tsp(uneven, random_state=0).length == pytest.approx(shortest(uneven))


@pytest.mark.parametrize("method", METHODS)
def test_the_networks_find_short_tours_without_polish(method):
    points = scatter(9)
    solution = solve_tsp(points, method=method, polish=False, random_state=0)
    assert solution.history["stage"].tolist() == [method]
    assert solution.length < 1.05 * shortest(cdist(points, points))


@pytest.mark.parametrize("count", [40, 700])
def test_a_ring_follows_a_circle_that_is_known_by_its_distances(count):
    points, length = circle(count)
    solution = solve_tsp(distances=cdist(points, points), polish=False, random_state=0)
    assert solution.length == pytest.approx(length, rel=0.01)


def test_a_grid_is_toured_by_unit_steps():
    grid = np.array(list(itertools.product(range(10), repeat=2))) + 1e9
    assert solve_tsp(grid, random_state=0).length == 100


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("points", "length"),
    [
        ([[1, 2]], 0),
        ([[0, 0], [3, 4]], 10),
        ([[0, 0], [3, 4], [3, 0]], 12),
        (np.ones((30, 2)), 0),
        (np.tile(SQUARE, (6, 1)), 4),
        (np.outer([3, 0, 7, 1, 9, 4, 2, 8, 5, 6, 11, 10], [3, 4]), 110),
        (np.uint8([[5], [250], [0], [17], [99]]), 500),
    ],
)
def test_degenerate_cities(points, length, method):
    for given in ({"points": points}, {"distances": cdist(points, points)}):
        solution = solve_tsp(**given, method=method, random_state=0)
        assert_valid(solution, points)
        assert solution.length == pytest.approx(length)


def test_repeated_cities_do_not_lengthen_a_tour():
    once, often = scatter(40), np.repeat(scatter(40), 15, axis=0)
    expected = pytest.approx(solve_tsp(cdist(once, once), random_state=0).length)
    assert solve_tsp(cdist(often, often), random_state=0).length == expected


def test_twin_hubs_are_visited_apart_where_that_is_shorter():
    distances = [[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 9], [1, 1, 9, 0]]
    assert solve_tsp(distances, random_state=0).length == 4


def test_many_dimensions():
    points, length = circle(60)
    points = points @ np.linalg.qr(scatter(300, 2))[0].T
    assert solve_tsp(points, random_state=0).length == pytest.approx(length)


def test_many_cities_need_no_matrix():
    points = scatter(20_000)
    solve_tsp(points[:300], n_kicks=0)
    tracemalloc.start()
    solution = solve_tsp(points, n_kicks=0, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_valid(solution, points)
    assert peak < 100e6
    # The optimum of many uniform points is near 0.7124 times the root of their number.
    assert solution.length < 1.1 * 0.7124 * math.sqrt(len(points))


def test_the_history_falls_to_the_length():
    solution = solve_tsp(scatter(200), n_kicks=100, random_state=0)
    assert solution.history["kicks"].tolist() == [0, 0, 16, 32, 64, 100]
    assert (np.diff(solution.history["length"]) < 1e-9).all()
    assert solution.history["length"][0] > solution.history["length"][-1] == solution.length


def test_a_seed_gives_one_tour_on_any_threads_and_slices(monkeypatch):
    tour = solve_tsp(scatter(300), n_kicks=50, random_state=1, n_jobs=1).tour
    monkeypatch.setattr(driver, "FIRST_SLICE_WORK", 1e4)
    assert (solve_tsp(scatter(300), n_kicks=50, random_state=1, n_jobs=3).tour == tour).all()
    assert (solve_tsp(scatter(300), n_kicks=50, random_state=2).tour != tour).any()


@pytest.mark.parametrize("options", [{}, {"n_reads": 3}, {"polish": False}])
@pytest.mark.parametrize("time_limit", [1e-9, 0.1])
def test_a_time_limit_gives_a_valid_tour(time_limit, options):
    assert_valid(solve_tsp(scatter(50), time_limit=time_limit, **options), scatter(50))


@pytest.mark.parametrize(
    ("metric", "points", "distance"),
    [
        ("EUC_2D", [[0, 0], [1.5, 2]], 3),
        ("EUC_2D", [[0, 0], [1, 1]], 1),
        # Cities 2 and 73 of TSPLIB's d657 lie 825.5 apart.
        ("EUC_2D", [[875.1, 983.7], [1535.5, 1479]], 826),
        ("CEIL_2D", [[0, 0], [1, 1]], 2),
        ("CEIL_2D", [[0, 0], [3, 4]], 5),
        ("ATT", [[0, 0], [30, 10]], 10),
        ("ATT", [[0, 0], [30, 11]], 11),
        # One degree of the equator is 111.3 km.
        ("GEO", [[0, -0.30], [0, 0.30]], 112),
    ],
)
def test_the_rules_of_tsplib(metric, points, distance):
    problem = TourProblem("pair", points, metric=metric)
    assert problem.distance_matrix().tolist() == [[0, distance], [distance, 0]]
    assert problem.length([1, 0]) == 2 * distance


def test_distances_on_a_boundary_round_as_in_plain_arithmetic():
    points = (np.indices((20, 20)).reshape(2, -1).T * [3.3, 4.4] + 875.1).round(1)
    squares = ((points[:, None] - points) ** 2).sum(axis=2)
    for metric, expected in {
        "EUC_2D": np.floor(np.sqrt(squares) + 0.5),
        "CEIL_2D": np.ceil(np.sqrt(squares)),
        "ATT": np.ceil(np.sqrt(squares / 10)),
    }.items():
        assert (TourProblem("holes", points, metric=metric).distance_matrix() == expected).all()


@pytest.mark.parametrize("metric", ["EUC_2D", "CEIL_2D", "ATT", "GEO"])
def test_a_problem_is_solved_in_its_own_metric(metric):
    problem = TourProblem("eight", 80 * scatter(8), metric=metric)
    assert solve_tsp(problem, random_state=0).length == shortest(problem.distance_matrix())


def test_a_square_matrix_is_read_by_what_it_holds():
    points = scatter(6, 6)
    distances = cdist(points, points)
    expected = pytest.approx(shortest(distances))
    assert solve_tsp(points, random_state=0).length == expected
    assert solve_tsp(distances + np.triu(distances) * 1e-9, random_state=0).length == expected
    np.fill_diagonal(distances, np.inf)
    assert solve_tsp(distances, random_state=0).length == expected


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: solve_tsp(), "Give the cities once"),
        (lambda: solve_tsp(np.empty((0, 2))), "0 sample"),
        (lambda: solve_tsp([[0, np.nan], [1, 1], [2, 2]]), "NaN at row 0, column 1"),
        (lambda: solve_tsp(1 - np.eye(3)), "points or distances"),
        (lambda: solve_tsp(np.triu(np.ones((5, 5)), 1)), "symmetric, but from city 0 to city 1"),
        (lambda: solve_tsp(distances=SQUARE), "square"),
        (lambda: solve_tsp(distances=np.eye(4) - 1), "negative"),
        (lambda: solve_tsp(SQUARE, method="exact"), "method"),
        (lambda: solve_tsp(SQUARE, n_kicks=1, time_limit=1), "not both"),
        (lambda: solve_tsp(scatter(3000), method="hopfield", polish=False), "memory"),
        (lambda: TourProblem(points=SQUARE).length([0, 1, 1, 2]), "each city"),
        (lambda: TourProblem(points=SQUARE, metric="explicit"), "explicit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
