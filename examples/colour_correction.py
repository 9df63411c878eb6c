"""Learn a camera's colour error from a chart of 24 patches, and undo it in a photograph."""

import numpy as np
from sklearn.datasets import load_sample_image

from hebbkit import HeteroAssociator

rng = np.random.default_rng(0)
CROSSTALK = np.array([[0.8, 0.15, 0.0], [0.1, 0.7, 0.2], [0.05, 0.1, 0.55]])


def photograph(colours):
    """Return what the camera records, with a constant so that its haze can be learned too."""
    recorded = colours @ CROSSTALK + 0.05 + rng.normal(0, 0.002, colours.shape)
    return np.column_stack([recorded, np.ones(len(colours))])


chart = rng.random((24, 3))
correction = HeteroAssociator().fit(photograph(chart), chart)

scene = load_sample_image("flower.jpg").reshape(-1, 3) / 255
recorded = photograph(scene)
before, after = (
    255 * np.abs(seen - scene).mean() for seen in (recorded[:, :3], correction.recall(recorded))
)
print(f"The mean error falls from {before:.0f} to {after:.0f} of 255.")
