"""Chunks, checkpoints, and a cluster that these tests start on loopback."""

import socket
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, Future, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import hebbkit
from hebbkit._data.dask_blocks import DaskBlocks
from hebbkit.cli import _cluster, _training
from hebbkit.io import TableFile, checkpoints
from hebbkit.tables import large

SOM = "fit som birds.csv -s shape=4x4 -s n_epochs=6"


def _start(n_workers):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def address():
    with _start(2) as cluster:
        yield cluster.scheduler_address


def _weights(path):
    return hebbkit.load(path).model_.weights_


def test_chunks_and_parquet_folders_give_the_same_map(hebbkit_, birds, tmp_path, monkeypatch):
    hebbkit_(f"{SOM} -o whole.hebb")
    (tmp_path / "parts").mkdir()
    for part in range(3):
        birds[30 * part : 30 * part + 30].to_parquet(tmp_path / f"parts/{part}.parquet")
    monkeypatch.delattr(TableFile, "read")
    monkeypatch.setitem(sys.modules, "dask", None)
    for source in ("birds.csv", "parts"):
        said = hebbkit_(f"{SOM.replace('birds.csv', source)} --chunk-rows 7 -o m.hebb").err
        assert "Left out 'number'" in said
        assert_allclose(_weights("m.hebb"), _weights("whole.hebb"), atol=1e-9)
    answers = hebbkit_("predict m.hebb parts --chunk-rows 4").table["prediction"]
    assert_array_equal(answers, hebbkit.load("whole.hebb").predict(birds))


def test_what_the_sample_misses_is_counted(hebbkit_, rng, monkeypatch):
    monkeypatch.setattr(large, "_MOST_ROWS", 50)
    frame = pd.DataFrame({"a": rng.normal(size=3000), "b": "usual", "y": np.arange(3000) % 2.0})
    frame.loc[2990, ["b", "y"]] = "rare", 0.5
    frame.loc[1500:2099, "y"] = np.nan
    frame.to_csv("t.csv", index=False)
    line = "fit hebb t.csv -t y --task classify --chunk-rows 200 -o m.hebb --report m.html --json"
    result, model = hebbkit_(line).json, hebbkit.load("m.hebb")
    assert result["rows"] == model.n_steps_ == 2400
    assert "Scores and any report come from a sample of 50 rows." in result["notes"]
    assert model.coding_.categories == [["rare", "usual"]]
    assert model.classes_.tolist() == [0, 0.5, 1]


def test_a_sorted_table_is_learned_in_chunks(hebbkit_, rng):
    kind = np.repeat(np.arange(6), 500)
    frame = pd.DataFrame(rng.normal(size=(3000, 6)) + 3 * np.eye(6)[kind]).add_prefix("a")
    frame.assign(y=kind).to_csv("t.csv", index=False)
    scores = []
    for flag in ("", "--chunk-rows 500"):
        hebbkit_(f"fit perceptron t.csv -t y -s n_epochs=2 -o m.hebb {flag}")
        scores.append(hebbkit.load("m.hebb").score(frame, kind))
    assert scores[1] > scores[0] - 0.03


def test_the_scored_copy_is_trained_as_the_saved_model_is(hebbkit_, birds, monkeypatch):
    monkeypatch.setattr(large, "_MOST_ROWS", 40)
    seen, train = [], _training.train
    monkeypatch.setattr(_training, "train", lambda *given: [seen.append(given[3]), train(*given)])
    said = hebbkit_("fit perceptron birds.csv -t species --chunk-rows 30").err
    assert [(len(blocks.sizes), blocks.n_rows) for blocks in seen] == [(3, 90), (3, 80)]
    assert "10 held-out rows after learning from 80, then fitted on all 90" in said


@pytest.mark.parametrize("flag", ["", "--chunk-rows 900"])
@pytest.mark.parametrize("column", ["a", "y"])
def test_a_checkpoint_knows_every_row(hebbkit_, rng, column, flag):
    frame = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "y"])
    line = f"fit delta t.csv -t y -s n_epochs=1 --no-scale --checkpoint c.hebb {flag}"
    frame.to_csv("t.csv", index=False)
    hebbkit_(line)
    frame.loc[7, column] += 0.001
    frame.to_csv("t.csv", index=False)
    assert "made from other data" in hebbkit_(line, 2).err


@pytest.mark.parametrize("flag", ["", "--chunk-rows 20"])
@pytest.mark.parametrize("line", [SOM, "fit lvq birds.csv -t species -s n_epochs=6"])
def test_the_same_command_resumes(hebbkit_, birds, monkeypatch, line, flag):
    hebbkit_(f"{line} {flag} -o unbroken.hebb")
    epochs, write = [], checkpoints.write_model

    def write_and_stop_once(model, path, progress):
        write(model, path, progress)
        epochs.append(progress["epochs"])
        if epochs == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "write_model", write_and_stop_once)
    line += f" {flag} --checkpoint c.hebb -o m.hebb"
    hebbkit_(line, 130)
    assert "Went on from c.hebb" in hebbkit_(line).err
    assert epochs[:3] == [1, 2, 3]
    assert_array_equal(_weights("m.hebb"), _weights("unbroken.hebb"))
    assert "Cannot resume" in hebbkit_(f"{line} --seed 1", 2).err
    assert "is a checkpoint" in hebbkit_("predict c.hebb birds.csv", 2).err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit som birds.csv --checkpoint birds.csv", "is an input"),
        ("fit som birds.csv --checkpoint m.hebb -o m.hebb", "two outputs"),
        ("fit knn birds.csv -t species --checkpoint c.hebb", "does not learn in epochs"),
        ("fit knn birds.csv -t species --chunk-rows 9", "keeps every row"),
        ("fit modern-hopfield birds.csv --chunk-rows 9", "keeps every row"),
        ("fit filter birds.csv -t bill -s n_taps=2 --chunk-rows 9", "one signal"),
        ("fit som birds.csv --chunk-rows 0", "--chunk-rows"),
        ("fit som birds.csv --scheduler ''", "takes an address"),
    ],
)
def test_flags_that_cannot_be_honoured_get_one_line(hebbkit_, birds, line, words):
    (said,) = hebbkit_(line, 2).err.splitlines()
    assert words in said


def test_a_cluster_gives_the_same_results(hebbkit_, birds, address, tmp_path):
    hebbkit_(f"{SOM} --chunk-rows 20 -o here.hebb")
    hebbkit_(f"{SOM} --chunk-rows 20 -o there.hebb --scheduler {address}")
    assert_allclose(_weights("there.hebb"), _weights("here.hebb"), atol=1e-9)
    line = "fit hebb birds.csv -t species --chunk-rows 20 -o"
    hebbkit_(f"{line} a.hebb")
    hebbkit_(f"{line} b.hebb --scheduler {address}")
    assert_allclose(_weights("b.hebb"), _weights("a.hebb"))
    (tmp_path / "g.txt").write_text("4 4\n1 2 1\n2 3 1\n3 4 1\n4 1 1\n")
    for line in ("predict here.hebb birds.csv --chunk-rows 7", "solve g.txt -s n_sweeps=20"):
        here, there = (hebbkit_(f"{line} {flag}").out for flag in ("", f"--scheduler {address}"))
        assert here.partition("seconds")[0] == there.partition("seconds")[0]


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_work_goes_on_when_a_worker_is_lost(hebbkit_, birds, monkeypatch, command):
    hebbkit_(f"{SOM} --chunk-rows 10 -o here.hebb")
    line = f"{SOM} -o there.hebb" if command == "fit" else "predict here.hebb birds.csv"
    owner, name = (DaskBlocks, "fold") if command == "fit" else (Future, "result")
    calls, original = [], getattr(owner, name)
    with _start(2) as cluster:

        def lose_workers_once(*arguments, **options):
            calls.append(name)
            for worker in cluster.workers.values() if len(calls) == 2 else ():
                psutil.Process(worker.pid).kill()
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, lose_workers_once)
        outcome = hebbkit_(f"{line} --chunk-rows 10 --scheduler {cluster.scheduler_address}")
    assert len(calls) > 2
    if command == "fit":
        assert_allclose(_weights("there.hebb"), _weights("here.hebb"), atol=1e-9)
    else:
        assert outcome.out == hebbkit_(line).out


def test_blocks_are_sent_again_if_they_meet_a_dead_worker(hebbkit_, birds, monkeypatch):
    failures, scatter = [OSError("Timed out trying to connect")], Client.scatter

    def fail_once(*arguments, **options):
        if failures:
            raise failures.pop()
        return scatter(*arguments, **options)

    monkeypatch.setattr(Client, "scatter", fail_once)
    with _start(1) as cluster:
        hebbkit_(f"{SOM} --chunk-rows 10 -o there.hebb --scheduler {cluster.scheduler_address}")
    assert not failures


def test_a_cluster_that_cannot_work_gets_one_line(hebbkit_, birds, monkeypatch):
    monkeypatch.setattr(_cluster, "_SECONDS_TO_WAIT", 1)

    def said(address):
        (line,) = hebbkit_(f"{SOM} --scheduler {address}", 2).err.splitlines()
        return line

    with _start(0) as idle:
        assert "has no workers" in said(idle.scheduler_address)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "No Dask scheduler answers" in said(address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "needs Dask" in said(address)
