"""Outputs on awkward disks, and commands that are stopped while they write."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and limits")


def deny(path, *_):
    raise PermissionError(errno.EACCES, "Access is denied", str(path))


def test_a_file_that_is_open_elsewhere_is_refused_before_the_work(hebbkit_, monkeypatch):
    Path("out.xlsx").write_text("old")
    monkeypatch.setattr(Path, "open", deny)
    assert "out.xlsx: permission denied. If another" in hebbkit_("solve absent -o out.xlsx", 2).err


def test_a_file_that_was_opened_meanwhile_is_named(hebbkit_, monkeypatch):
    Path("out.xlsx").write_text("old")
    monkeypatch.setattr(Path, "replace", deny)
    assert hebbkit_("sample and -o out.xlsx", 2).err.startswith("hebbkit: out.xlsx: permission")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_a_drive_that_numbers_no_files(hebbkit_, monkeypatch):
    def stat(path, **options):
        mode, _, *rest = os.stat(path, **options)  # noqa: PTH116
        return os.stat_result((mode, 0, *rest))

    Path("graph").write_text("2 1\n1 2 1\n")
    Path("out.csv").write_text("old")
    monkeypatch.setattr(Path, "stat", stat)
    hebbkit_("solve graph -o out.csv")
    assert Path("out.csv").read_text().startswith("node,side")
    assert "is an input" in hebbkit_("solve graph -o ./graph", 2).err


@posix_only
@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet", "out.csv", "out.csv.gz"])
def test_a_full_disk_is_one_line_and_leaves_nothing(tmp_path, name):
    program = (
        "import resource, hebbkit.cli; resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)); "
        "hebbkit.cli.main()"
    )
    run = subprocess.run(
        [sys.executable, "-B", "-c", program, "sample", "digits", "-o", name],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (run.returncode, run.stderr) == (2, f"hebbkit: {name}: File too large.\n")
    assert not list(tmp_path.iterdir())


WRITER = """
import signal, time
from hebbkit.cli._process import prompt_interrupts
from hebbkit.io.atomic import atomic_write

for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)
prompt_interrupts()
with atomic_write("out.csv"):
    try:
        print(flush=True)
        time.sleep(100)
    finally:
        time.sleep({seconds_to_unwind})
"""


@posix_only
@pytest.mark.parametrize(
    ("name", "seconds_to_unwind"),
    [("SIGTERM", 0), ("SIGHUP", 0), ("SIGTERM", 100), ("SIGINT", 100)],
)
def test_a_signal_leaves_no_draft(tmp_path, name, seconds_to_unwind):
    command = [sys.executable, "-c", WRITER.format(seconds_to_unwind=seconds_to_unwind)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(list(tmp_path.iterdir())) == 1
        process.send_signal(getattr(signal, name))
    assert process.returncode == 128 + getattr(signal, name)
    assert not list(tmp_path.iterdir())
