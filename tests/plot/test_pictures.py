import math

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import hebbkit
from hebbkit import ART1, LVQ, SOM, CompetitiveNetwork, HebbClassifier, Hopfield, TableModel, plot
from hebbkit._view import ModelView
from hebbkit.plot import style
from hebbkit.plot._between_bits import predict_between_bits
from hebbkit.plot._plane import mesh
from tests import examples


def offsets(collections):
    return np.vstack([collection.get_offsets() for collection in collections])


def test_regions_show_the_predictions_in_the_tables_units(birds, ax):
    model = TableModel(LVQ(random_state=0)).fit(birds, "kind")
    plot.decision_regions(model, birds, "kind", ax=ax)
    points = birds.iloc[:, :2].to_numpy()
    np.testing.assert_allclose(offsets(ax.collections[1:4]), points)
    prototypes = model.coding_.decode(model.model_.weights_)
    np.testing.assert_allclose(offsets(ax.collections[4:]), prototypes)
    shades, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    cells = ((points - [left, bottom]) / [right - left, top - bottom] * len(shades)).astype(int)
    expected = style.colours(np.searchsorted(model.classes_, model.predict(birds)), 0.25)
    np.testing.assert_allclose(shades[cells[:, 1], cells[:, 0]], expected)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("bill_mm", "$mass$ g")
    assert [text.get_text() for text in ax.texts] == ["$a^$", "_b", "c"]
    ax.figure.draw_without_rendering()


def test_wide_data_are_projected_and_many_rows_sampled(ax):
    rng = np.random.default_rng(0)
    flat = rng.normal(size=(20_000, 2)) * [3, 1] @ np.linalg.qr(rng.normal(size=(5, 2)))[0].T
    gas = hebbkit.GrowingNeuralGas(8, random_state=0).fit(flat[:500])
    rows, edges, _ = plot.gas_graph(gas, flat, ax=ax).collections
    assert (len(rows.get_offsets()), rows.get_rasterized()) == (3000, True)
    assert ax.get_xlabel() == "principal component 1 (90% of the variance)"
    drawn, true = np.array(edges.get_segments()), gas.weights_[gas.edges_]
    lengths = [np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) for ends in (drawn, true)]
    np.testing.assert_allclose(*lengths, rtol=1e-4)


def test_patterns_keep_their_pixels_colours_and_gaps(ax):
    photo = np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3) * 20
    cue = np.where([[[True], [False]]], np.nan, photo)
    image = plot.pattern_grid({"stored": photo, "$cue": cue}, ax=ax).images[0].get_array()
    np.testing.assert_allclose(image[:2], photo[0] / 255, atol=1e-6)
    np.testing.assert_allclose(image[3:, 0], [to_rgb(style.ORANGE)] * 2, atol=1e-6)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["stored", "$cue"]
    ink = plot.pattern_grid({"": [1, -1, -1, 1]}, ax=Figure().subplots()).images[0].get_array()
    assert ink[..., 0].tolist() == [[0, 1], [1, 0]]
    with pytest.raises(ValueError, match="Set shape"):
        plot.pattern_grid({"": [1, 2, 3]}, ax=ax)


def test_a_maps_prototypes_lie_as_on_its_grid(ax):
    weights = np.zeros((6, 2, 2, 3))
    weights[5, ..., 0] = 1
    som = SOM.from_weights(weights.reshape(6, -1), (2, 3))
    expected = np.ones((5, 8, 3))
    expected[np.ix_([0, 1, 3, 4], [0, 1, 3, 4, 6, 7])] = 0
    expected[3:, 6:, 0] = 1
    image = plot.weight_images(som, (2, 2, 3), ax=ax).images[0].get_array()
    np.testing.assert_array_equal(image, expected)


def test_weights_that_form_no_picture_are_named(birds, ax):
    model = TableModel(hebbkit.Perceptron(random_state=0)).fit(birds, "kind")
    plot.weight_images(model, ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), model.model_.weights_)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$a^$", "_b", "c"]
    ax.figure.draw_without_rendering()


def test_a_hinton_squares_area_is_its_weight(ax):
    above, below = plot.hinton([[4, 0], [-1, 0]], ax=ax).collections
    ((large,), (small,)) = ([p.get_extents() for p in c.get_paths()] for c in (above, below))
    assert large.width**2 == pytest.approx(4 * small.width**2)
    np.testing.assert_allclose(small.get_points().mean(axis=0), [0, 1])


@pytest.mark.parametrize("draw", [plot.hinton, plot.weight_images])
def test_a_readouts_columns_are_units_although_as_many_as_the_features(draw, birds, ax):
    model = TableModel(hebbkit.RBFClassifier(2, random_state=0)).fit(birds, "kind")
    assert model.model_.weights_.shape[1] == model.n_features_in_
    draw(model, ax=ax).figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1"]
    assert ax.get_title().startswith("Weights")


def test_curves_hold_the_recorded_numbers(ax):
    def drawn(draw, *arguments):
        return [
            line.get_ydata().tolist() for line in draw(*arguments, ax=Figure().subplots()).lines
        ]

    recall = hebbkit.trace_recall(Hopfield("hebb").fit([[1, 1, -1, -1]]), [1, 1, -1, 1])
    assert drawn(plot.energy_curve, recall) == [[0, -1.5, -1.5]]
    solution = hebbkit.optimize.solve_ising([1, -1], [[0, 1], [0, 0]], random_state=0)
    assert drawn(plot.energy_curve, solution)[0] == solution.history["best"].tolist()
    X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, -1]
    model = hebbkit.Perceptron(random_state=0).fit(X, y)
    assert drawn(plot.learning_curve, model, "mistakes") == [model.history_["mistakes"].tolist()]
    trace = hebbkit.trace(hebbkit.HebbClassifier(), X, y)
    assert drawn(plot.learning_curve, trace) == [[math.sqrt(2)] * 4]
    curve = hebbkit.memory.capacity_curve(Hopfield("hebb"), 30, [0.05, 1], random_state=0)
    assert drawn(plot.capacity_curve, {"a": curve, "b": curve}) == [curve.retrieved.tolist()] * 2
    with pytest.raises(ValueError, match="no epochs"):
        plot.learning_curve(trace.model, ax=ax)


def test_a_descent_lies_on_the_contours_of_its_function(ax):
    def bowl(x):
        return x[0] ** 2 + 3 * x[1] ** 2

    descent = hebbkit.gradient_descent(bowl, [2, 1], learning_rate=0.1)
    contours = plot.descent_path(bowl, descent, ax=ax).collections[0]
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), descent.path)
    np.testing.assert_allclose(bowl(contours.get_paths()[7].vertices.T), contours.levels[7], 0.01)


def test_a_function_may_be_undefined_beside_the_path(ax):
    def valley(x):
        return x - math.log(x)

    plot.descent_path(valley, hebbkit.gradient_descent(valley, 4.0, learning_rate=0.5), ax=ax)
    x, heights = ax.lines[0].get_data()
    np.testing.assert_array_equal(np.isnan(heights), x <= 0)


def test_a_tour_closes(ax):
    plot.tour([[0, 0], [1, 1], [1, 0]], [0, 2, 1], ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [1, 0], [1, 1], [0, 0]]
    with pytest.raises(ValueError, match="each of the 3 cities once"):
        plot.tour([[0, 0], [1, 1], [1, 0]], [0, 1, 1], ax=ax)


def test_confusion_counts_true_rows_by_predicted_columns(ax):
    plot.confusion([1.0, 1.0, 1.0, 10.0, np.nan], [1, 1, 2, 10, 2], ax=ax)
    counts = {text.get_position(): text.get_text() for text in ax.texts}
    assert counts == {(0, 0): "2", (1, 0): "1", (2, 2): "1"}
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "10"]
    many = plot.confusion(np.arange(500), np.arange(500)[::-1], ax=Figure().subplots())
    assert (many.images[0].get_array().shape, many.get_title()[:4]) == ((30, 30), "0.0%")


def test_prediction_error_leaves_out_gaps(ax):
    plot.prediction_error([0, 1, np.nan], [3, -2, 0], ax=ax)
    assert offsets(ax.collections).tolist() == [[0, 3], [1, -2]]
    assert ax.get_title().endswith(": 3")


@pytest.mark.parametrize("draw", [plot.weight_images, plot.hinton, plot.decision_regions])
def test_long_names_stay_inside_the_figure(draw, birds, ax):
    table = birds.assign(kind=birds.kind + " and so on" * 9).add_suffix(" of the bird" * 9)
    model = TableModel(LVQ(random_state=0)).fit(table, table.columns[2])
    draw(model, *[table] * (draw is plot.decision_regions), ax=ax)
    ax.figure.draw_without_rendering()
    assert all(ax.figure.bbox.padded(1).contains(*at) for at in ax.get_tightbbox().get_points())


@pytest.mark.parametrize(
    "example",
    list({type(e.model): e for module in examples.modules() for e in module.EXAMPLES}.values()),
    ids=lambda example: type(example.model).__name__,
)
def test_every_models_weights_are_drawn_or_refused_by_name(example):
    model = example.fit()
    if any(hasattr(model, name) for name in ("weights_", "patterns_")):
        assert plot.weight_images(model, ax=Figure().subplots()).images[0].get_array().std() > 0
        assert plot.hinton(model, ax=Figure().subplots()).collections[0].get_paths()
    else:
        with pytest.raises(ValueError, match=f"{type(model).__name__} has no weights"):
            plot.hinton(model, ax=Figure().subplots())


def test_a_picture_models_prototypes_are_its_pictures(ax):
    photo = np.arange(36, dtype=np.uint8).reshape(1, 3, 4, 3) * 7
    model = hebbkit.tables.PictureModel(hebbkit.VectorQuantizer(1)).fit(photo)
    image = plot.weight_images(model, ax=ax).images[0].get_array()
    np.testing.assert_allclose(image, photo[0] / 255, atol=1e-6)


@pytest.mark.parametrize("off", [-1, 0])
def test_the_hebb_nets_regions_are_parted_by_its_line(off, ax):
    X, y = np.array([[1, 1], [1, off], [off, 1], [off, off]]), [1, -1, -1, -1]
    plot.decision_regions(HebbClassifier(readout="sum").fit(X, y), X, y, ax=ax)
    shades, extent = ax.images[0].get_array(), ax.images[0].get_extent()
    points = mesh(np.reshape(extent, (2, 2)).T, len(shades))
    nets = (2 * (points - off) / (1 - off) - 1) @ [2, 2] - 2
    np.testing.assert_allclose(shades.reshape(-1, 4), style.colours((nets > 0) * 1, 0.25))


@pytest.mark.parametrize("off", [-1, 0])
@pytest.mark.parametrize(
    "model",
    [
        HebbClassifier(),
        HebbClassifier(readout="sum"),
        ART1(0.6, max_categories=9),
        ART1(0.2, L=5),
        CompetitiveNetwork([[3, 4], 3], n_epochs=3, random_state=0),
    ],
    ids=repr,
)
def test_answers_between_bits_meet_the_models_own_at_the_bits(model, off):
    rng = np.random.default_rng(0)
    bits = np.where(rng.random((300, 7)) < 0.4, 1, off)
    model.fit(bits[:200], rng.integers(3, size=200))
    found = predict_between_bits(ModelView(model), bits.astype(float), bits)
    assert found.ravel().tolist() == model.predict(bits).tolist()


def test_a_competitive_border_is_where_net_inputs_are_equal():
    network = CompetitiveNetwork([2], init=[[[3, 1], [1, 3]]], learning_rate=1e-9).fit(np.eye(2))
    points = np.array([[0.3, 0.2], [0.2, 0.3], [0.9, 0.8], [0.8, 0.9]])
    assert (
        predict_between_bits(ModelView(network), points, np.eye(2)).ravel().tolist() == [0, 1] * 2
    )


def test_mistakes_among_many_classes_are_counted_and_stand_out(ax):
    true = np.arange(26).repeat(1000)
    plot.confusion(true, np.where(np.arange(26_000) < 40, 3, true), ax=ax)
    assert {text.get_position(): text.get_text() for text in ax.texts} == {(3, 0): "40"}
    assert ax.images[1].norm(0.04) > 0.5


def test_thinning_a_matrix_hides_no_period():
    places = style.spread(4000, 500)
    assert (places // 8 == np.arange(500)).all()
    assert len(set(places % 8)) == 8
    assert style.spread(7, 500).tolist() == list(range(7))
