"""A real cluster of two worker processes, on loopback only."""

import os
import signal
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import hebbkit as hk
from hebbkit._train.callbacks import Callback
from hebbkit.optimize import solve_ising

X = np.random.default_rng(0).normal(size=(20_000, 8))


@pytest.fixture(scope="module")
def client():
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def active(client):
    with Client(client.scheduler.address) as active:
        yield active


def test_a_map_is_fitted_and_used_on_the_workers(active):
    rows, expected = da.from_array(X, (1500, 8)).persist(), hk.SOM((5, 5), n_epochs=4).fit(X)
    som = hk.SOM((5, 5), n_epochs=4).fit(rows)
    assert_allclose(som.weights_, expected.weights_, atol=1e-10)
    assert_array_equal(som.predict(rows).compute(), expected.labels_)
    knn = hk.KNNRegressor(3).fit(rows, X[:, 0])
    assert_array_equal(
        knn.predict(rows[:2000]).compute(), hk.KNNRegressor(3).fit(X, X[:, 0]).predict(X[:2000])
    )


def test_reads_are_spread_and_the_same(client):
    J, options = (
        X[:60, :1] * X[60:120, 1] + X[:3600, 2].reshape(60, 60),
        {"n_reads": 200, "n_sweeps": 30, "random_state": 0},
    )
    expected = solve_ising(None, J, **options)
    with Client(client.scheduler.address) as active:
        found = solve_ising(None, J, **options)
        assert any(
            "call_with" in name
            for name in active.run_on_scheduler(
                lambda dask_scheduler: list(dask_scheduler.task_prefixes)
            )
        )
    assert_array_equal(found.states, expected.states)


def test_a_killed_worker_does_not_change_the_map(active):
    rows, victim = da.from_array(X, (1500, 8)).persist(), min(active.run(os.getpid).values())
    expected, som = hk.SOM((5, 5), n_epochs=5).fit(rows), hk.SOM((5, 5), n_epochs=5)

    class Killer(Callback):
        def after_epoch(self, training):
            if training.epoch == 2:
                os.kill(victim, signal.SIGKILL)

    som = som._watched_by(Killer()).fit(rows)
    assert victim not in active.run(os.getpid).values()
    assert_array_equal(som.weights_, expected.weights_)


PROGRAM = """
import os, signal, sys, numpy as np, hebbkit
from hebbkit.io import checkpoints
def write_and_die(model, path, progress, write=checkpoints.write_model):
    write(model, path, progress)
    if progress["epochs"] == 3:
        os.kill(os.getpid(), signal.SIGKILL)
checkpoints.write_model = write_and_die
X = np.random.default_rng(0).normal(size=(20_000, 8))
hebbkit.fit_with_checkpoints(hebbkit.SOM((5, 5), init="sample", n_epochs=6), X, path=sys.argv[1])
"""


def test_a_killed_process_resumes_bit_for_bit(tmp_path):
    path = tmp_path / "map.hebb"
    assert subprocess.run([sys.executable, "-c", PROGRAM, path]).returncode == -signal.SIGKILL
    halfway = hk.load(path)
    assert len(halfway.history_) == 3
    resumed = hk.fit_with_checkpoints(hk.SOM((5, 5), init="sample", n_epochs=6), X, path=path)
    unbroken = hk.SOM((5, 5), init="sample", n_epochs=6, random_state=halfway.seed_).fit(X)
    assert_array_equal(resumed.weights_, unbroken.weights_)
    assert_array_equal(resumed.history_, unbroken.history_)
