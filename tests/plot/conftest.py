import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture(scope="session")
def birds():
    """Three kinds, apart in two columns of very different scales."""
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], 60)
    return pd.DataFrame(
        {
            "bill_mm": 40 + 8 * kinds + rng.normal(size=180),
            "$mass$ g": 4000 + 900 * (kinds == 1) + 80 * rng.normal(size=180),
            "kind": np.array(["$a^$", "_b", "c"])[kinds],
        }
    )
