"""Find a drifting sensor: one whose reading the others no longer bear out."""

import numpy as np

from hebbkit import AutoAssociator

rng = np.random.default_rng(0)
RESPONSES = rng.normal(size=(3, 12))


def readings(count):
    """Twelve sensors watch a plant that has three degrees of freedom."""
    return rng.normal(size=(count, 3)) @ RESPONSES + rng.normal(0, 0.05, (count, 12))


# The ridge lies between the noise's power and the plant's, so only the plant is recalled.
healthy = AutoAssociator(ridge=50).fit(readings(2000))

today = readings(300)
today[:, 7] += np.linspace(0, 1, 300)
residuals = np.abs((today - healthy.recall(today))[-50:].mean(axis=0))
worst, typical = residuals.argmax(), np.median(residuals)
print(f"Sensor {worst} is off by {residuals[worst]:.1f}; the median is {typical:.2f}.")
