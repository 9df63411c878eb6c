"""``python -m benchmarks.league --data DIR [--half choosing] [MODEL...]``"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.datasets import Datasets, MissingDataError
from benchmarks.league import matches, tables

# Smaller differences are rounding.
_LEVEL = 1e-6


def play(half, data, names):
    """Yield a cell for each table, pair of models and measure."""
    for kind, loaders in half.items():
        pairs = [(*pair, "counterpart") for pair in matches.PAIRS[kind]]
        pairs += [(*pair, "relative") for pair in matches.DISTANT_PAIRS[kind]]
        for table, load in loaders.items():
            try:
                folds = matches.coded_folds(*load(data), kind)
            except MissingDataError as missing:
                print(f"Skipped {table}: it {missing}.")
                continue
            for model, peer, kinship in pairs:
                name, has_vector = type(model).__name__, folds[0][1].ndim == 1
                takes_targets = has_vector or model.__sklearn_tags__().target_tags.multi_output
                if takes_targets and (not names or name in names):
                    ours, theirs = (matches.scores(each, folds, kind) for each in (model, peer))
                    for measure in sorted(ours.keys() & theirs.keys()):
                        yield kinship, name, table, measure, ours[measure], theirs[measure]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="class names; by default all")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--half", choices=["reported", "choosing"], default="reported")
    parser.add_argument("--csv", type=Path, help="also write the cells here")
    options = parser.parse_args()
    half = tables.REPORTED if options.half == "reported" else tables.CHOOSING
    columns = ["against", "model", "table", "measure", "hebbkit", "scikit-learn"]
    cells = pd.DataFrame(play(half, Datasets(options.data), options.models), columns=columns)
    lead = cells["hebbkit"] - cells["scikit-learn"]
    cells["result"] = "level"
    cells.loc[lead > _LEVEL, "result"] = "ahead"
    cells.loc[lead < -_LEVEL, "result"] = "close"
    cells.loc[lead < -cells["measure"].map(matches.MARGINS), "result"] = "behind"
    cells.loc[cells["measure"] == "log loss", columns[-2:]] *= -1
    cells = cells.sort_values(["against", "model"], kind="stable").round(4)
    print(cells.to_string(index=False), end="\n\n")
    print(pd.crosstab([cells["against"], cells["model"]], cells["result"], margins=True))
    for against, results in cells.groupby("against")["result"]:
        ahead, behind = (results == "ahead").mean(), (results == "behind").sum()
        print(f"Against a {against}: {len(results)} cells, {ahead:.0%} ahead, {behind} behind")
    if options.csv:
        cells.to_csv(options.csv, index=False)


main()
