import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hebbkit import SOM, SOMClassifier, SOMRegressor
from hebbkit._ops import SERIAL, kohonen
from hebbkit.competitive.lattice import Lattice
from tests.reference import maps as reference


@pytest.mark.parametrize(
    ("grid", "topology", "kind", "metric"),
    [
        ("rectangular", "plane", "gaussian", "euclidean"),
        ("hexagonal", "torus", "gaussian", "cosine"),
        ("hexagonal", "plane", "bubble", "manhattan"),
        ("rectangular", "torus", "mexican_hat", "euclidean"),
    ],
)
def test_steps_follow_the_formulas(rng, grid, topology, kind, metric):
    X, start = rng.normal(size=(300, 6)), rng.normal(size=(42, 6))
    X[rng.random(X.shape) < 0.05] = np.nan
    apart = reference.grid_distances((6, 7), grid == "hexagonal", topology == "torus")
    pulls = reference.profile(kind, apart, 1.2)
    som = SOM((6, 7), grid=grid, topology=topology, neighborhood=kind, metric=metric, init=start)
    som.set_params(radius=1.2, final_radius=1.2, n_epochs=1, shuffle=False)
    if kind != "mexican_hat":
        assert_allclose(
            som.fit(X).weights_, reference.batch_som(X, start, pulls, metric), atol=1e-11
        )
    som.set_params(learning_rate=0.3)
    assert_allclose(
        som.fit(X).weights_, reference.online_som(X, start, pulls, 0.3, metric), atol=1e-11
    )


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_hexagons_have_six_neighbours(shape):
    lattice = Lattice(shape, is_hexagonal=True)
    som = SOM.from_weights(lattice.positions, shape, grid="hexagonal")
    assert som.topographic_error(lattice.positions + 0.01) == 0
    assert (np.bincount(lattice.edges.ravel()).reshape(shape)[1:-1, 1:-1] == 6).all()
    assert_allclose(som.u_matrix(), 1)


def test_a_torus_has_no_edge():
    assert set(np.bincount(Lattice((4, 5), True, True).edges.ravel())) == {6}
    assert set(np.bincount(Lattice((3, 5), False, True).edges.ravel())) == {8}
    with pytest.raises(ValueError, match="even number of rows"):
        SOM((3, 4), grid="hexagonal", topology="torus").fit(np.eye(3))


def test_diagonal_units_are_adjacent():
    assert SOM.from_weights([[0], [10], [20], [1]], (2, 2)).topographic_error([[0.4]]) == 0


@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
@pytest.mark.parametrize("grid", ["rectangular", "hexagonal"])
def test_chains_and_rings(shape, grid):
    for topology, error in (("plane", 1), ("torus", 0)):
        som = SOM.from_weights([[0], [10], [1]], shape, grid=grid, topology=topology)
        assert som.topographic_error([[0.4]]) == error


def test_quantization_error_is_a_mean():
    som, rows = SOM.from_weights([[0, 0]], (1, 1)), [[3, 4], [0, 0], [6, 8]]
    assert som.quantization_error(rows) == som.quantization_error(rows * 3) == 5


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (3, 3), None])
@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_degenerate_data_gives_finite_weights(shape, algorithm):
    for X in ([[1, 2]], [[1, 2]] * 5, [[1], [2], [5]], [[1, 7], [2, 7], [5, 7]], np.ones((3, 120))):
        som = SOM(shape, algorithm=algorithm, n_epochs=3).fit(X)
        assert np.isfinite(
            [*som.weights_.ravel(), *som.u_matrix().ravel(), som.topographic_error(X)]
        ).all()


def test_missing_values():
    som, rows = SOM.from_weights([[[0, 0], [10, 4]]]), [[9, np.nan], [np.nan, np.nan]]
    assert_array_equal(som.predict(rows), [1, -1])
    assert_array_equal(som.winners(rows), [[0, 1], [-1, -1]])
    assert_array_equal(som.impute(rows), [[9, 4], [5, 2]])
    assert_array_equal(som.hits(rows), [[0, 1]])
    assert_allclose(som.score_samples(rows), [-np.sqrt(2), np.nan])
    with pytest.raises(ValueError, match="Column 1 of X has only NaN"):
        som.fit(rows)


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_sorted_groups_get_different_units(algorithm):
    X = np.repeat([[0.0], [10.0]], 500, axis=0)
    assert SOM((1, 2), algorithm=algorithm).fit(X).quantization_error(X) < 0.5


@pytest.mark.parametrize("n_first", [40, 300])
def test_a_stream_may_be_cut_and_pickled(rng, n_first):
    X = rng.normal(size=(n_first + 60, 3))
    som = SOM((4, 4), algorithm="online", shuffle=False, init="pca" if n_first < 256 else X[:16])
    whole = pickle.loads(pickle.dumps(som)).partial_fit(X)
    som = pickle.loads(pickle.dumps(som.partial_fit(X[:n_first]))).partial_fit(X[n_first:])
    assert_array_equal(som.weights_, whole.weights_)
    assert som.hits_.sum() == len(X)


def test_clusters(rng):
    truth = np.repeat([0, 1, 2], [50, 100, 20])
    X = rng.normal(10 * truth[:, None], 0.1, (170, 2))
    som = SOM((5, 5), n_clusters=3).fit(X)
    assert adjusted_rand_score(truth, som.labels_) == 1
    assert_array_equal(som.labels_, som.predict(X))
    assert_array_equal(np.bincount(som.labels_), [100, 50, 20])


def test_scores_take_bounded_memory(rng):
    X, som = rng.random((200_000, 4)), SOM.from_weights(rng.random((30, 30, 4)))
    som.topographic_error(X[:5000])
    tracemalloc.start()
    som.predict(X), som.quantization_error(X), som.topographic_error(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_grid_search_without_targets():
    pipeline = make_pipeline(StandardScaler(), SOM())
    search = GridSearchCV(pipeline, {"som__shape": [(1, 2), (6, 6)]}, cv=2).fit(
        load_digits().data[:300]
    )
    assert search.best_params_ == {"som__shape": (6, 6)}


def test_the_final_radius_trades_fit_against_order():
    X = load_digits().data
    tight, smooth = (SOM((10, 10), final_radius=radius).fit(X) for radius in (0.3, 1.5))
    assert tight.quantization_error(X) < smooth.quantization_error(X)
    assert tight.topographic_error(X) > smooth.topographic_error(X)


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_scale_and_offset_do_not_matter(rng, algorithm):
    X, som = rng.normal(size=(200, 3)), SOM((4, 5), algorithm=algorithm, random_state=0)
    assert_allclose(som.fit(X).weights_, (som.fit(X / 1000 + 500).weights_ - 500) * 1000, atol=1e-6)


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("kind", ["bubble", "mexican_hat"])
def test_every_neighbourhood_orders_the_map(algorithm, kind):
    X = load_iris().data
    som = SOM((8, 8), algorithm=algorithm, neighborhood=kind, random_state=0).fit(X)
    assert som.quantization_error(X) < 0.45
    assert som.topographic_error(X) < 0.25
    assert np.abs(som.weights_ - X.mean(axis=0)).max() < 6


def test_supervised_maps_learn_at_once_and_from_a_stream(rng):
    X = rng.random((6000, 2))
    for model, y in (
        (SOMClassifier((10, 10)), X[:, 0] > X[:, 1]),
        (SOMRegressor((10, 10)), X @ [3, -2]),
    ):
        for rows in np.array_split(np.arange(6000), 60):
            model.partial_fit(X[rows], y[rows])
        assert model.score(X, y) > 0.93
        assert model.fit(X, y).score(X, y) > 0.93


@pytest.mark.parametrize("seed", range(4))
def test_small_clusters_keep_their_own_label_beside_a_large_one(seed):
    centres = 12 * np.eye(5)[:4]
    X, y = make_blobs([2000, 200, 30, 30], centers=centres, random_state=seed)
    som = SOM(n_clusters=4)
    labels = som.fit_predict(X)
    assert adjusted_rand_score(y, labels) > 0.99
    assert_array_equal(som.partial_fit(X[:1]).predict(X), labels)


@pytest.mark.parametrize("sides", [[1], [1, 0], [10, 1], [1, 300, 1]])
def test_the_automatic_shape_keeps_narrow_data_in_order(rng, sides):
    X = rng.random((1000, len(sides))) * sides
    assert SOM().fit(X).topographic_error(X) < 0.03


def test_an_outlier_does_not_stretch_the_automatic_shape(rng):
    X = rng.normal(size=(1000, 3))
    X[0] = 1e6
    rows, columns = SOM().fit(X).shape_
    assert columns < 2 * rows


def test_the_default_classifier_separates_many_small_classes():
    X, y = make_blobs(300, centers=20, n_features=10, random_state=0)
    assert SOMClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.99


def test_a_classifier_learns_from_a_short_stream():
    X, y = load_digits(return_X_y=True)
    model = SOMClassifier(random_state=0)
    for rows in np.array_split(np.arange(len(X)), 30):
        model.partial_fit(X[rows], y[rows], classes=range(10))
    assert model.score(X, y) > 0.85


def test_clusters_keep_their_numbers_in_a_stream(rng):
    X = 9 * np.eye(4)[rng.integers(4, size=6000)] + rng.normal(size=(6000, 4))
    som = SOM((10, 10), n_clusters=4, random_state=0)
    found = [som.partial_fit(rows).predict(9 * np.eye(4)).tolist() for rows in np.split(X, 30)]
    assert sorted(found[-1]) == [0, 1, 2, 3]
    assert all(labels == found[-1] for labels in found[10:])


def test_more_clusters_than_kinds_of_row_are_warned_of():
    with pytest.warns(ConvergenceWarning, match="n_clusters is 8, but the rows fall into only 5"):
        SOM(n_clusters=8).fit(np.vander(np.arange(5.0), 2).repeat(20, axis=0))


def test_under_cosine_gaps_are_filled_at_the_rows_own_length():
    som = SOM(2, metric="cosine").fit([[1, 2, 0], [30, 60, 0], [0, 0, 5]] * 9)
    assert_allclose(som.impute([[500, np.nan, 0]]), [[500, 1000, 0]], rtol=0.01)


@pytest.mark.parametrize("is_hexagonal", [False, True])
@pytest.mark.parametrize(
    ("shape", "is_torus"), [((15, 17), False), ((2, 130), True), ((16, 15), True)]
)
def test_a_large_map_spreads_by_the_plain_gaussian(rng, shape, is_hexagonal, is_torus):
    lattice, units = Lattice(shape, is_hexagonal, is_torus), np.arange(shape[0] * shape[1])
    values = rng.random((len(units), 3))
    for radius in (0.4, 6.0):
        pulls = np.exp(-((lattice.distance(units[:, None], units) / radius) ** 2) / 2)
        (found,) = kohonen.spread(lattice, "gaussian", radius, [values], SERIAL)
        np.testing.assert_allclose(found, pulls @ values, rtol=1e-12)
