"""Run the matrix: ``python -m benchmarks.matrix [NAME ...] [--at PLACE ...] [--csv FILE]``."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.matrix.cells import PLACES, cells_of, machine
from benchmarks.matrix.subject import all_subjects

# A quicker peer's time is mostly overhead, which the tiny and one-row cells are there to judge.
_SLOW_PEER = 0.01


def _describe(cell):
    line = f"{cell.subject:26}{cell.method:22}{cell.data:11}{cell.seconds * 1e3:11.3f} ms"
    line += f"  floor {cell.floor * 1e3:9.3f}"
    if np.isfinite(cell.ratio):
        line += f"  {cell.ratio:8.2f}x {cell.peer}{'  LOST' * (cell.ratio < 1)}"
    return line


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.matrix")
    parser.add_argument("names", nargs="*", help="run the subjects whose names contain these")
    parser.add_argument("--at", nargs="+", choices=PLACES, default=PLACES)
    parser.add_argument("--methods", nargs="+", default=())
    parser.add_argument("--csv", type=Path, help="write all cells here")
    options = parser.parse_args()
    rate, bandwidth = machine()
    print(f"This machine: {2 * rate / 1e9:.0f} GFLOP/s in float32, {bandwidth / 1e9:.0f} GB/s")
    cells = []
    for subject in all_subjects():
        if any(name in subject.name for name in options.names or [""]):
            for place in options.at:
                for cell in cells_of(subject, place, options.methods):
                    print(_describe(cell), flush=True)
                    cells.append(cell)
    if options.csv:
        pd.DataFrame(cells).to_csv(options.csv, index=False, float_format="%.3g")
    if ratios := [cell.ratio for cell in cells if cell.peer_seconds > _SLOW_PEER]:
        print(
            f"{len(cells)} cells. Of the {len(ratios)} whose peer takes over 10 ms, "
            f"{sum(ratio < 1 for ratio in ratios)} are lost; the geometric mean is "
            f"{np.exp(np.log(ratios).mean()):.1f}x."
        )


main()
