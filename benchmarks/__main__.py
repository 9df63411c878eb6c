"""Run the benchmarks: ``python -m benchmarks [NAME ...] [--data DIR]``."""

import argparse
import importlib
import os
import pkgutil
import platform
from pathlib import Path

from benchmarks import suites
from benchmarks.datasets import Datasets, MissingDataError
from benchmarks.harness import REGISTRY
from benchmarks.strength import hold_to_avx2


def main():
    for module in pkgutil.iter_modules(suites.__path__):
        importlib.import_module(f"{suites.__name__}.{module.name}")
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", help="run the benchmarks whose names contain these")
    parser.add_argument("--data", type=Path, help="folder of public data sets")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    parser.add_argument("--avx2", action="store_true", help="hold hebbkit and its peers to AVX2")
    options = parser.parse_args()
    if options.avx2:
        hold_to_avx2()
    chosen = [name for name in REGISTRY if any(part in name for part in options.names or [""])]
    if options.list or not chosen:
        parser.exit(int(not chosen), "\n".join(REGISTRY) + "\n")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in chosen:
        print(f"\n{name}: {REGISTRY[name].__doc__}")
        try:
            for line in REGISTRY[name](Datasets(options.data)):
                print(f"  {line}", flush=True)
        except MissingDataError as missing:
            print(f"  skipped: {missing}")


main()
