"""Find a drifting sensor: one whose reading the others no longer bear out."""

import numpy as np

from hebbkit import AutoAssociator

rng = np.random.default_rng(0)
RESPONSES = rng.normal(size=(3, 12))


def readings(count):
    """Twelve sensors watch a plant that has three degrees of freedom."""
    return rng.normal(size=(count, 3)) @ RESPONSES + rng.normal(0, 0.05, (count, 12))


# The ridge lies between the power of the noise and that of the plant, so only the plant is recalled.
healthy = AutoAssociator(ridge=50).fit(readings(2000))

today = readings(300)
today[:, 7] += np.linspace(0, 1, 300)
residuals = np.abs((today - healthy.recall(today))[-50:].mean(axis=0))
print(
    f"Sensor {residuals.argmax()} is off by {residuals.max():.1f}; the median is {np.median(residuals):.2f}."
)
