import numpy as np
import pytest
from PIL import Image

import hebbkit
from hebbkit.plot import animation

X, AND = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, -1]


def scene(ax, trace, X=None):
    return animation._learning_scene(ax, trace, np.arange(len(trace)), X, None, None)


def test_the_line_is_where_the_net_input_is_zero(ax):
    trace = hebbkit.trace(hebbkit.HebbClassifier(), X, AND)
    show = scene(ax, trace)
    for step in (0, 3):
        show(step)
        (ends,) = ax.collections[0].get_segments()
        nets = ends @ trace["weights"][step, 0] + trace["bias"][step, 0]
        np.testing.assert_allclose(nets, 0, atol=1e-12)
    assert ax.collections[2].get_offsets().tolist() == [[1, 1]]


@pytest.mark.parametrize("model", [hebbkit.Perceptron, hebbkit.DeltaClassifier])
@pytest.mark.parametrize("labels", ["abbb", "abcc", [1, 2, 2, 2], [1, 0, 0, 0], [5, 6, 7, 7]])
def test_rows_in_a_trace_keep_their_classes(model, labels, ax):
    scene(ax, hebbkit.trace(model(n_epochs=2, random_state=0), X, list(labels)))
    for marks, label in zip(ax.collections[1:], sorted(set(labels)), strict=True):
        expected = [row for row, own in zip(X, labels, strict=True) if own == label]
        assert marks.get_offsets().tolist() == expected


def test_a_map_unfolds_with_its_grid(ax):
    rows = np.random.default_rng(0).random((50, 2))
    trace = hebbkit.trace(hebbkit.SOM((2, 2), n_epochs=3), rows)
    lines, units = scene(ax, trace, rows)(1)
    np.testing.assert_allclose(units.get_offsets(), trace["weights"][1])
    np.testing.assert_allclose(
        lines.get_segments(), trace["weights"][1][[[0, 1], [0, 2], [1, 3], [2, 3]]]
    )


def test_other_weights_are_an_image(ax):
    trace = hebbkit.trace(hebbkit.HebbClassifier(), [[1, 1, -1], [1, -1, 1]], [0, 1])
    np.testing.assert_array_equal(scene(ax, trace)(0)[0].get_array(), trace["weights"][0])


def test_a_long_trace_is_thinned_and_written_as_a_gif(birds, tmp_path):
    model = hebbkit.LVQ(n_epochs=1, random_state=0)
    trace = hebbkit.trace(model, birds.iloc[:, :2], birds.kind)
    made = trace.animate(tmp_path / "lvq.gif", max_frames=5)
    assert (made.entries[0], made.entries[-1], len(set(made.entries))) == (0, 179, 5)
    with Image.open(tmp_path / "lvq.gif") as gif:
        assert gif.n_frames == 5
        gif.seek(4)
        assert np.abs(np.asarray(gif.convert("RGB"), int) - made.frames[-1]).mean() < 4
    assert "data:image/gif" in made._repr_html_()
    with pytest.raises(ValueError, match="max_frames"):
        trace.animate(max_frames=0)


def test_a_recall_shows_the_state_at_each_step():
    memory = hebbkit.Hopfield().fit([[1, -1, 1, -1, -1, -1]])
    trace = hebbkit.trace_recall(memory, [1, -1, -1, -1, -1, -1])
    first, *_, last = (np.asarray(frame)[:, :300] for frame in trace.animate().frames)
    assert (last == 0).sum() / (first == 0).sum() == pytest.approx(2, rel=0.1)


def test_one_step_makes_one_frame():
    made = hebbkit.trace(hebbkit.SOM((2, 2), n_epochs=1), X).animate()
    assert (len(made.frames), made.gif[:3]) == (1, b"GIF")
