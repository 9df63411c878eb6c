import os
import subprocess
import sys

PROGRAM = """
import hebbkit
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    recalled = hebbkit.Hopfield().fit([[1, 1, -1, -1]]).recall([1, 1, -1, 1])
assert recalled.tolist() == [1, 1, -1, -1]
print(int(bool(compiled.buffer)))
"""


def run(program, **variables):
    command, environment = [sys.executable, "-c", program], {**os.environ, **variables}
    return subprocess.check_output(command, env=environment, text=True).strip()


def test_a_second_process_compiles_nothing(tmp_path):
    assert [run(PROGRAM, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == ["1", "0"]


def test_kernels_run_where_no_cache_can_be_written():
    assert (
        run(PROGRAM, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="")
        == "1"
    )


def test_importing_loads_nothing_heavy():
    heavy = "{'numpy', 'numba', 'sklearn'}"
    assert run(f"import sys, hebbkit, hebbkit.cli; print(len({heavy} & set(sys.modules)))") == "0"
