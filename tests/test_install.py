"""Each way of installing gives a working command, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.packaging


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("way", ["wheel", "sdist", "git"])
def test_the_demo_runs_from_a_read_only_install(way, tmp_path):
    if way == "git":
        source = f"git+{ROOT.as_uri()}"
    else:
        run(
            sys.executable, "-m", "hatchling", "build", "-t", way, "-d", tmp_path / "dist", cwd=ROOT
        )
        (source,) = (tmp_path / "dist").iterdir()
    site = tmp_path / "site"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-compile",
        "--target",
        site,
        source,
    )
    # Permissions do not bind root, but nobody can make a folder where a file has its name.
    for folder in [path.parent for path in site.glob("hebbkit/**/__init__.py")]:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
    environment = {**os.environ, "PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    where = run(sys.executable, "-c", "import hebbkit; print(hebbkit.__file__)", env=environment)
    assert where.startswith(str(site))
    assert "30 of 30 exact" in run(site / "bin" / "hebbkit", "demo", env=environment, cwd=tmp_path)
    assert (tmp_path / "hebbkit-demo" / "report.html").stat().st_size > 100_000
