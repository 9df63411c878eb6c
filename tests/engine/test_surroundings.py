"""What goes wrong around hebbkit costs time at most, and hebbkit leaves its surroundings alone."""

import os
import subprocess
import sys
import threading

import pytest
import threadpoolctl

from hebbkit._engine import room
from hebbkit._engine.blas import serial_blas

SHUFFLE = "from hebbkit._engine.random import permutation; print(permutation(5, 0, 0))"


def run(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def flip_a_bit(content):
    return (
        content[: len(content) // 2]
        + bytes([content[len(content) // 2] ^ 1])
        + content[len(content) // 2 + 1 :]
    )


@pytest.mark.parametrize(
    ("suffix", "damage"), [("nbi", lambda _: b""), ("nbc", lambda c: c[:100]), ("nbc", flip_a_bit)]
)
def test_a_damaged_cache_is_compiled_again(tmp_path, suffix, damage):
    expected = run(SHUFFLE, NUMBA_CACHE_DIR=str(tmp_path)).stdout
    (path,) = tmp_path.rglob(f"*.{suffix}")
    assert len(path.name) < 25
    path.write_bytes(broken := damage(path.read_bytes()))
    assert run(SHUFFLE, NUMBA_CACHE_DIR=str(tmp_path)).stdout == expected != ""
    assert path.read_bytes() != broken


def test_a_full_disk_only_stops_the_caching(tmp_path):
    pytest.importorskip("resource")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "
    assert run(limit + SHUFFLE, NUMBA_CACHE_DIR=str(tmp_path)).stdout == run(SHUFFLE).stdout != ""


def test_kernels_cannot_run_uncompiled():
    assert "Unset NUMBA_DISABLE_JIT" in run(SHUFFLE, NUMBA_DISABLE_JIT="1").stderr


def blas_threads():
    return {
        lib["num_threads"] for lib in threadpoolctl.threadpool_info() if lib["user_api"] == "blas"
    }


def test_blas_is_restored_by_whichever_thread_leaves_last():
    has_entered, may_leave = threading.Event(), threading.Event()

    def stay():
        with serial_blas:
            has_entered.set()
            may_leave.wait()

    with threadpoolctl.threadpool_limits(2, "blas"):
        before, thread = blas_threads(), threading.Thread(target=stay)
        with serial_blas:
            thread.start()
            has_entered.wait()
        during = blas_threads()
        may_leave.set()
        thread.join()
        assert (1 in during, blas_threads()) == (True, before)


@pytest.mark.parametrize(
    ("line", "folder", "files"),
    [
        ("0::/pod/box", "pod", room._VERSION_2),
        ("4:memory:/pod/box", "memory/pod", room._VERSION_1),
    ],
)
def test_a_containers_limit_is_seen(tmp_path, monkeypatch, line, folder, files):
    (group := tmp_path / folder).mkdir(parents=True)
    (group / files[0]).write_text("9000\n")
    (group / files[1]).write_text("5000\n")
    (group / "memory.stat").write_text(f"anon 7\n{files[2]} 300\n")
    (tmp_path / "cgroup").write_text(f"3:cpu:/other\n{line}\n")
    monkeypatch.setattr(room, "_CGROUPS", tmp_path)
    monkeypatch.setattr(room, "_MEMBERSHIP", tmp_path / "cgroup")
    assert room.available_memory() == 4300


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize(
    "call", ["max_cut([[0, 1], [1, 0]], n_sweeps=10**11)", "machine.sample(10**9)"]
)
def test_what_ulimit_forbids_is_refused(call):
    code = f"""
import resource, psutil, hebbkit
from hebbkit.optimize import max_cut
machine = hebbkit.BoltzmannMachine.from_weights([[0, 1], [1, 0]])
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
{call}
"""
    assert "GB is available" in run(code).stderr.splitlines()[-1]
