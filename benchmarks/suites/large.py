"""Maps on Dask, with two worker processes on loopback."""

import contextlib
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import benchmark, figure, race, require
from hebbkit import SOM

_BLOCK = 250_000


@contextlib.contextmanager
def _cluster(**options):
    from distributed import Client, LocalCluster

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, **loopback, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _rows(count, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(0).normal(0, 2, (50, 32)).astype(np.float32)
    return centres[rng.integers(50, size=count)] + rng.standard_normal((count, 32), np.float32)


def _persisted(client, X, n_blocks):
    import dask.array as da

    parts = client.scatter(np.array_split(X, n_blocks), direct=True)
    return da.concatenate(
        [da.from_delayed(part, (len(X) // n_blocks, 32), X.dtype) for part in parts]
    ).persist()


@benchmark
def persisted(data):
    """batch SOM, 20 x 20, 10 epochs, 5,000,000 x 32 float32 persisted on two workers"""
    # Starting a cluster sets OMP_NUM_THREADS to 1 here too, so ask for the two threads.
    X, som = _rows(5_000_000), SOM((20, 20), n_epochs=10, n_jobs=2)
    with _cluster() as client:
        rows = _persisted(client, X, 20)
        spread, local = race(lambda: som.fit(rows).weights_, lambda: som.fit(X).weights_, rounds=2)
    require(np.allclose(spread.answer, local.answer, atol=1e-3), "the maps differ")
    what = f"time over that in memory ({spread.seconds:.1f} s against {local.seconds:.1f} s)"
    yield figure(what, spread.seconds / local.seconds, ".2f", most=1.3)


@benchmark
def traffic(data):
    """bytes on the loopback interface in an epoch; the map's weights take 51 kB"""

    def sent():
        return sum(
            nic.bytes_sent
            for name, nic in psutil.net_io_counters(pernic=True).items()
            if name.startswith("lo")
        )

    with _cluster() as client:
        for n_rows, n_blocks in ((200_000, 20), (2_000_000, 20), (2_000_000, 80)):
            rows, totals = _persisted(client, _rows(n_rows), n_blocks), []
            for n_epochs in (1, 2, 8):
                before = sent()
                SOM((20, 20), n_epochs=n_epochs).fit(rows)
                totals.append(sent() - before)
            yield figure(
                f"{n_rows:,} rows in {n_blocks} blocks, MB", (totals[2] - totals[1]) / 6e6, ".2f"
            )


@benchmark
def from_disk(data):
    """batch SOM, 20 x 20, 10 epochs, up to 50,000,000 x 32 float32 on disk, 1 GB a worker"""
    import dask
    import dask.array as da

    with tempfile.TemporaryDirectory() as folder, _cluster(memory_limit="1GB") as client:
        paths = [Path(folder) / f"{block}.npy" for block in range(50_000_000 // _BLOCK)]
        for block, path in enumerate(paths):
            np.save(path, _rows(_BLOCK, block))
        parts = [
            da.from_delayed(dask.delayed(np.load)(path), (_BLOCK, 32), np.float32) for path in paths
        ]
        processes = [
            psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()
        ]
        for count in (20, len(parts)):
            peaks, done = np.zeros(3), threading.Event()

            def watch(peaks=peaks, done=done):
                while not done.wait(0.05):
                    np.maximum(
                        peaks,
                        [p.memory_info().rss for p in (psutil.Process(), *processes)],
                        out=peaks,
                    )

            threading.Thread(target=watch, daemon=True).start()
            began = time.perf_counter()
            SOM((20, 20), n_epochs=10).fit(da.concatenate(parts[:count]))
            done.set()
            yield (
                f"{count * _BLOCK:,} rows: {time.perf_counter() - began:.0f} s; peak memory "
                f"{peaks[1:].max() / 1e6:.0f} MB a worker, {peaks[0] / 1e6:.0f} MB here"
            )
