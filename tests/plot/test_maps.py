import numpy as np
import pandas as pd
import pytest

from hebbkit import SOM, SOMClassifier, TableModel, VectorQuantizer, plot


def corners(collection):
    return np.array([path.vertices[:-1] for path in collection.get_paths()])


def texts(artist):
    return [text.get_text() for text in artist.texts]


@pytest.fixture(scope="module")
def table_map(birds):
    return TableModel(SOM((4, 5), grid="hexagonal", n_clusters=3), drop=["kind"]).fit(birds)


def test_hexagons_are_regular_and_tile_the_lattice(table_map, ax):
    som = table_map.model_
    cells = plot.u_matrix(table_map, ax=ax).collections[0]
    hexagons = corners(cells)
    np.testing.assert_allclose(hexagons.mean(axis=1), som.lattice_.positions, atol=1e-12)
    sides = np.linalg.norm(hexagons - np.roll(hexagons, 1, axis=1), axis=2)
    np.testing.assert_allclose(sides, np.full((20, 6), 3**-0.5))
    for first, second in som.lattice_.edges:
        gaps = np.linalg.norm(hexagons[first][:, None] - hexagons[second], axis=2)
        assert (gaps < 1e-9).sum() == 2
    np.testing.assert_array_equal(cells.get_array(), som.u_matrix().ravel())
    assert ax.get_aspect() == 1


def test_hits_count_rows_and_pass_over_empty_ones(ax):
    som = SOM.from_weights([[0.0], [5], [9]], (1, 3))
    plot.hits(som, [[0], [1], [9], [np.nan]], ax=ax)
    assert ax.collections[0].get_array().tolist() == [2, 0, 1]
    assert [(*text.get_position(), text.get_text()) for text in ax.texts] == [
        (0, 0, "2"),
        (2, 0, "1"),
    ]


def test_a_label_map_marks_the_commonest_label(ax):
    som = SOM.from_weights([[0.0], [5], [9]], (1, 3))
    plot.label_map(som, [[0], [0], [0], [9], [5]], ["_b", "$a^$", "_b", "$a^$", None], ax=ax)
    cells, first, second = ax.collections
    assert (first.get_offsets().tolist(), second.get_offsets().tolist()) == ([[2, 0]], [[0, 0]])
    assert cells.get_facecolor()[1].tolist() == [1, 1, 1, 1]
    assert texts(ax.get_legend()) == ["$a^$", "_b"]
    ax.figure.draw_without_rendering()  # As mathematics, "$a^$" would raise.


def test_measurements_are_shown_by_their_mean(ax):
    som, x = SOM.from_weights([[0.0], [1]], (1, 2)), np.linspace(0, 1, 40)
    plot.label_map(som, x[:, None], x, ax=ax)
    np.testing.assert_allclose(ax.collections[0].get_array(), [x[:20].mean(), x[20:].mean()])


def test_a_long_legend_is_cut(ax):
    som = SOM.from_weights(rows := np.arange(100.0)[:, None], (10, 10))
    plot.label_map(som, rows, [f"{'long ' * 30}{n:02}" for n in range(100)], ax=ax)
    labels = texts(ax.get_legend())
    assert (len(set(labels)), labels[-1]) == (36, "and 65 more")
    assert max(map(len, labels)) <= 14


def test_planes_have_the_tables_names_and_units(table_map, ax):
    plot.component_planes(table_map, ["$MASS$ g"], ax=ax)
    mass = table_map.coding_.decode(table_map.model_.weights_)["$mass$ g"]
    name, *ends = texts(ax)
    assert name == "$mass$ g"
    np.testing.assert_allclose([float(end) for end in ends], [mass.min(), mass.max()], atol=5)
    np.testing.assert_allclose(ax.collections[0].get_array(), (mass - mass.min()) / np.ptp(mass))


def test_of_many_planes_the_most_varied_are_drawn(ax):
    weights = pd.DataFrame(
        np.outer(np.arange(4), np.arange(30.0)), columns=list(map(str, range(30)))
    )
    plot.component_planes(SOM.from_weights(weights, (2, 2)), ax=ax)
    assert texts(ax)[::3] == list(map(str, range(6, 30)))
    assert "24 of 30" in ax.get_title()


def test_a_cluster_that_wraps_round_a_ring_is_named_twice(ax):
    ring = SOM.from_weights([[0.0], [9], [9], [0], [0]], (1, 5), n_clusters=2, topology="torus")
    plot.cluster_map(ring, ax=ax)
    assert [side[:, 0].tolist() for side in ax.collections[1].get_segments()] == [
        [0.5, 0.5],
        [2.5, 2.5],
    ]
    assert (texts(ax), ax.get_xlabel()) == (["0", "1", "0"], "the two ends join")


def test_mistakes_are_named(table_map, birds, ax):
    with pytest.raises(ValueError, match="not VectorQuantizer"):
        plot.u_matrix(VectorQuantizer(1).fit([[0]]), ax=ax)
    with pytest.raises(ValueError, match="n_clusters"):
        plot.cluster_map(SOM.from_weights([[0.0], [1]], (1, 2)), ax=ax)
    with pytest.raises(ValueError, match="bill_mm"):
        plot.component_planes(table_map, ["bill_m"], ax=ax)
    with pytest.raises(ValueError, match="180 rows but 2 labels"):
        plot.label_map(table_map, birds, [1, 2], ax=ax)


def test_a_maps_own_classes_are_no_measurements(ax):
    rows, labels = np.arange(4.0)[:, None], [1, 2, 3, 4]
    plot.label_map(SOMClassifier((2, 2), random_state=0).fit(rows, labels), rows, labels, ax=ax)
    assert ax.get_title() == "Commonest label in each unit"
