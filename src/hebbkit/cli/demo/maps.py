"""A map of the handwritten digits, and prototypes that follow the shape of data."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from sklearn.datasets import load_digits, load_sample_images, make_moons

from hebbkit import GrowingNeuralGas, NeuralGas, SOMClassifier, VectorQuantizer
from hebbkit.cli.demo.showcase import Showcase


def show() -> Showcase:
    """Run the maps and quantizers."""
    X, y = load_digits(return_X_y=True)
    som = SOMClassifier((16, 16)).fit(X[::2], y[::2])
    pixels = load_sample_images().images[0].reshape(-1, 3)[::7].astype(np.float64)
    palette = VectorQuantizer(16, random_state=0).fit(pixels)
    moons = make_moons(3000, noise=0.05, random_state=0)[0]
    gas = NeuralGas(40, random_state=0).fit(moons)
    graph = GrowingNeuralGas(60, random_state=0).fit(moons)
    rows = [
        (
            "SOMClassifier",
            "16 x 16 map of digits",
            f"{som.score(X[1::2], y[1::2]):.1%} right, held out",
        ),
        (
            "VectorQuantizer",
            "a photo in 16 colours",
            f"off by {palette.quantization_error(pixels):.1f} of 255",
        ),
        (
            "NeuralGas",
            "40 units on two moons",
            f"mean distance {gas.quantization_error(moons):.3f}",
        ),
        ("GrowingNeuralGas", "two moons", f"{graph.components().max() + 1} connected parts"),
    ]
    figure = Figure(figsize=(11, 5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    left.imshow(som.weights_.reshape(16, 16, 8, 8).swapaxes(1, 2).reshape(128, 128), cmap="gray_r")
    left.set(title="The units of a self-organising map", xticks=[], yticks=[])
    right.scatter(*moons.T, s=3, color="0.75")
    right.add_collection(LineCollection(list(graph.weights_[graph.edges_]), colors="#0072B2"))
    right.scatter(*graph.weights_.T, s=16, color="#0072B2")
    right.set(title="Growing neural gas", xticks=[], yticks=[], aspect="equal")
    return Showcase("Maps and quantizers", rows, figure)
