"""Fill the gaps in a table from a map that was learned with those gaps in it."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from hebbkit import SOM

whole = scale(load_breast_cancer().data)
is_missing = np.random.default_rng(0).random(whole.shape) < 0.2
gappy = np.where(is_missing, np.nan, whole)

filled = SOM().fit(gappy).impute(gappy)
by_map, by_mean = (np.sqrt(np.mean((guess - whole)[is_missing] ** 2)) for guess in (filled, 0))
print(f"The error is {by_map:.2f} deviations, against {by_mean:.2f} for each column's mean.")
