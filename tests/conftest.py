from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import settings

mpl.use("Agg")
# No deadline: the first example pays for compiling.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# What --quick leaves out: tests that start processes, need PyTorch, compile users' rules and rare
# kinds of kernel, or sweep many cases over every model.
SLOW = {
    ".": "device fuzz large nn test_docs",
    "base": "test_scaling",
    "boltzmann": "test_both_machines test_categorical test_fully_visible test_machine "
    "test_rare_groups test_sharp_modes",
    "cli": "test_compare test_cytometry test_demo test_device test_large test_manners "
    "test_other_commands test_outputs test_pictures test_replay test_same_meaning test_sparse",
    "competitive": "test_bytes test_odd_rows",
    "contract": "test_blocks test_defaults test_parameters test_promises test_sklearn "
    "test_sparse test_state",
    "engine": "test_jit test_surroundings",
    "error_correction": "test_blockwise",
    "hebbian": "test_batches test_lateral test_rules test_third_factor test_user_rules",
    "memory": "test_cam_index test_cam_prefixes test_modern_rules test_research test_sequence",
    "optimize": "test_constraints test_dimod",
    "report": "test_browser test_models test_rows test_selection test_stories",
    "tables": "test_as_an_estimator test_reading",
}
_SLOW_PATHS = {
    Path(__file__).parent / folder / name for folder in SLOW for name in SLOW[folder].split()
}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out the slow files.")


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("quick") and collection_path.with_suffix("") in _SLOW_PATHS) or None


@pytest.fixture
def rng():
    return np.random.default_rng(0)
