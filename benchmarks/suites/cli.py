"""The command line, from the start of its process to the end."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hebbkit
from benchmarks.harness import benchmark, figure, race, require


def _command(*words):
    line = [sys.executable, "-m", "hebbkit", *map(str, words)]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout


@benchmark
def start(data):
    """a new process each time, with compiled kernels cached"""
    (shown,) = race(lambda: _command("--help"))
    yield figure("--help, seconds", shown.seconds, ".2f", most=0.3)
    penguins = data.path("tabular/penguins.csv")
    with tempfile.TemporaryDirectory() as folder:
        files = ("-o", Path(folder, "map.hebb"), "--report", Path(folder, "map.html"))
        (fit,) = race(
            lambda: _command("fit", "som", penguins, "-s", "n_clusters=3", *files), rounds=3
        )
    yield figure("fit som on penguins with a report, seconds", fit.seconds, ".2f", most=5)


@benchmark
def large_table(data):
    """a CSV of 1,000,000 x 20; the limit is twice pandas' reading and writing, plus the model"""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 3, (8, 20))[rng.integers(8, size=1_000_000)]
    frame = pd.DataFrame(rng.normal(centres).round(4)).add_prefix("c")
    with tempfile.TemporaryDirectory() as folder:
        table, model, answers = (Path(folder, name) for name in ("in.csv", "m.hebb", "out.csv"))
        hebbkit.io.write_table(frame, table)
        peer, fit, predict = race(
            lambda: pd.read_csv(table).to_csv(answers, index=False),
            lambda: _command("fit", "som", table, "-o", model),
            lambda: _command("predict", model, table, "-o", answers),
            rounds=1,
        )
        wrapper = hebbkit.load(model)
        rows = wrapper.encode(frame)
        (asking,) = race(lambda: wrapper.model_.predict(rows), rounds=2)
        (learning,) = race(lambda: hebbkit.SOM(random_state=0).fit(rows), rounds=1)
        written = pd.read_csv(answers, usecols=["prediction"])["prediction"]
        require(np.array_equal(written, asking.answer), "predict differs from the model")
    yield figure("pandas reads and writes, seconds", peer.seconds, ".1f")
    for name, whole, own in (
        ("fit som", fit, learning.seconds),
        ("predict", predict, asking.seconds),
    ):
        what = f"{name} (the model takes {own:.1f}), seconds"
        yield figure(what, whole.seconds, ".1f", most=2 * peer.seconds + own)


@benchmark
def commands(data):
    """each command on 20,000 x 16, in seconds from the start of its process"""
    table, graph = data.path("tabular/letter-recognition.data"), data.path("gset/G22.txt")
    with tempfile.TemporaryDirectory() as folder:
        model, memory, pictures, cue, truth = (
            Path(folder, name) for name in ("m.hebb", "h.hebb", "pictures", "cue.png", "and.csv")
        )
        _command("sample", "pictures", "-o", pictures)
        _command("sample", "damaged", "-o", cue)
        _command("fit", "hopfield", pictures, "-o", memory)
        for words in (
            ("models",),
            ("sample", "and", "-o", truth),
            ("trace", "hebb", truth, "--target", "y"),
            ("fit", "lvq", table, "--target", "Letter", "-o", model),
            ("predict", model, table, "-o", Path(folder, "out.csv")),
            ("report", model, table, "-o", Path(folder, "out.html")),
            ("inspect", model),
            ("recall", memory, cue, "-o", Path(folder, "out.png")),
            ("compare", table, "--target", "Letter"),
            ("solve", graph),
        ):
            (timing,) = race(lambda words=words: _command(*words), rounds=2)
            yield figure(words[0], timing.seconds, ".1f")
