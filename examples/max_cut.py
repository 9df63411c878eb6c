"""Split a random graph of 2,000 nodes so that as many edges as possible cross."""

import numpy as np
import scipy.sparse

from hebbkit.optimize import max_cut

ends = np.random.default_rng(0).integers(2000, size=(2, 6000))
graph = scipy.sparse.coo_array((np.ones(6000), np.sort(ends, axis=0)), (2000, 2000))

for method in ("hopfield", "mean_field", "anneal"):
    cut = max_cut(graph, method=method, random_state=0)
    print(f"{method} cuts {cut.value / graph.sum():.0%} of the edges.")
