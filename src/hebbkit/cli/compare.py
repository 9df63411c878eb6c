"""``hebbkit compare``: cross-validates one model from each of the five families of rules."""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._console import print_json, print_table, say

if TYPE_CHECKING:
    from hebbkit._engine.arrays import Array
    from hebbkit.cli._data import Examples


@options.reads_tables
def compare(
    source: options.Data,
    *,
    target: options.Target = None,
    task: options.Task = None,
    columns: options.Columns = None,
    drop: options.Drop = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES",
            help="The scores to show; the first ranks. balanced-accuracy, auc, accuracy, f1, mcc, "
            "average-precision, r2, rmse or mae.",
        ),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Keep the rows that share this column in one fold."),
    ] = None,
    ordered: Annotated[
        bool, typer.Option("--ordered", help="Test on rows that come after those learned from.")
    ] = False,
    folds: Annotated[int, typer.Option(metavar="N", min=2, help="Parts to test on in turn.")] = 5,
    max_rows: Annotated[
        int, typer.Option(metavar="N", min=4, help="Use a random sample of a larger table.")
    ] = 10_000,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Cross-validate the five learning rules on your data.

    It prints the mean scores, the first one's deviation between folds, and the median seconds to
    fit and predict one fold. The default scores are balanced-accuracy and auc for classes, and r2
    for numbers. F1, AUC and average precision are means over the classes; of two classes, the last
    two judge the rarer. No model learns from the column of --group.

    Scaling and coding are learned inside each fold, so nothing leaks from the test rows.

    The classifiers are BackpropClassifier, KNNClassifier, HebbClassifier, LVQ, and an RBM followed
    by a DeltaClassifier. The regressors are BackpropRegressor, KNNRegressor, SOMRegressor, and a
    HebbianLayer and an RBM that are each followed by a DeltaRegressor.
    """
    if group and ordered:
        raise ValueError("--group and --ordered are two ways to make folds. Give one of them.")

    from hebbkit import _scoring
    from hebbkit._engine.random import sample_rows
    from hebbkit.cli import _choice, _data, _families

    task = _choice.read_task(task)
    if group and _data.is_pictures(source):
        raise ValueError("--group names a column, so it needs a table.")
    unwanted = [*(drop or ()), group] if group else drop
    whole = _data.read_examples(source, layout, target, columns, unwanted)
    if whole.targets is None or whole.targets.shape[1] > 1 or task == _choice.UNSUPERVISED:
        raise ValueError("compare needs one column to predict. Name it with --target.")
    data, notes = _families.with_useful_columns(whole)
    if task is None:
        task, reason = _choice.guess_task(data.targets)
        notes.append(f"Task: {task}, as {reason}.")
    metrics = _choice.read_metrics(metric, task)
    if len(data) > max_rows:
        notes.append(f"Used {max_rows:,} random rows of {len(data):,}. --max-rows raises that.")
        data = data.take(sample_rows(len(data), max_rows, seed))
    if len(data) < 4:
        raise ValueError(f"compare needs at least 4 rows with a target, not {len(data)}.")
    if len(counts := data.targets.iloc[:, 0].value_counts()) < 2:
        raise ValueError("All rows have the same target, so there is nothing to learn.")
    if task == _scoring.CLASSIFICATION and (n_alone := int((counts == 1).sum())):
        notes.append(f"Classes with one row, which no model can get right: {n_alone:,}.")
    groups, folds, how = None, min(folds, len(data) // 2), ""
    if group:
        groups = _groups(data, group)
        folds, how = min(folds, int(groups.max()) + 1), f", each with its own values of {group!r}"
    elif ordered:
        how = ", each learned from the rows before it"
    splits = _scoring.folds(data.targets, task, folds, seed, groups, is_ordered=ordered)
    results = _families.cross_validate(data, task, splits, metrics, seed, jobs)
    notes += [f"{one['model']} failed: {one['error']}" for one in results if "error" in one]
    say(*notes, f"Scores are means over {len(splits)} folds{how}. Seconds are for one fold.")
    if json:
        setup = {"task": task, "metric": metrics[0], "rows": len(data), "folds": len(splits)}
        print_json(setup | {"results": results, "notes": notes})
        return
    header = ("family", "model", metrics[0], "deviation", *metrics[1:], "seconds")
    print_table(header, (_cells(one | one.get("scores", {}), header) for one in results))


def _groups(data: "Examples", given: str) -> "Array":
    """Number the values of the column that ``--group`` names."""
    from hebbkit.tables import columns
    from hebbkit.tables.words import as_words

    names = columns.spelled([given], list(data.X))
    if len(names) > 1 or names[0] in data.targets:
        raise ValueError("--group takes one column, other than the target.")
    codes, words = as_words(data.X[names[0]])
    if (codes < 0).any():
        row = data.X.index[codes.argmin()]
        raise ValueError(f"Row {row} has no {names[0]!r}, so --group cannot place it. Fill it in.")
    if len(words) < 2:
        raise ValueError(f"All rows have the same {names[0]!r}, so --group cannot part them.")
    return codes


def _cells(result: dict[str, Any], header: tuple[str, ...]) -> list[str]:
    figures = (result.get(name, math.nan) for name in header[2:])
    return [result["family"], result["model"]] + [
        "-" if math.isnan(figure) else f"{figure:.3f}" for figure in figures
    ]
