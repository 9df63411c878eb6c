"""``hebbkit compare``: cross-validates one model from each of the five families of rules."""

from typing import Annotated

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._console import print_json, print_table, say


@options.reads_tables
def compare(
    source: options.Data,
    *,
    target: options.Target = None,
    task: options.Task = None,
    columns: options.Columns = None,
    drop: options.Drop = None,
    folds: Annotated[int, typer.Option(metavar="N", min=2, help="Parts to test on in turn.")] = 5,
    max_rows: Annotated[
        int, typer.Option(metavar="N", min=4, help="Use a random sample of a larger table.")
    ] = 10_000,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    json: options.Json = False,
    layout: options.LayoutFlags,
) -> None:
    """Cross-validate the five families of learning rules on your data."""
    from hebbkit.cli import _choice, _data, _families, _scoring

    task = _choice.read_task(task)
    data = _data.read_examples(source, layout, target, columns, drop)
    if data.targets is None or data.targets.shape[1] > 1 or task == _choice.UNSUPERVISED:
        raise ValueError("compare needs one column to predict. Name it with --target.")
    notes = list(data.notes)
    if task is None:
        task, reason = _choice.guess_task(data.targets)
        notes.append(f"Task: {task}, as {reason}.")
    rows = _scoring.shuffled(data.targets, task, seed, max_rows)
    if len(rows) < 4:
        raise ValueError(f"compare needs at least 4 rows with a target, not {len(rows)}.")
    if data.targets.iloc[:, 0].nunique() < 2:
        raise ValueError("All rows have the same target, so there is nothing to learn.")
    if len(rows) < len(data):
        notes.append(f"Used {len(rows):,} random rows of {len(data):,}. --max-rows raises that.")
    folds = min(folds, len(rows) // 2)
    if task == _choice.CLASSIFICATION:
        n_alone = int((data.targets.iloc[rows, 0].value_counts() == 1).sum())
        notes += [f"Classes with one row, which no model can get right: {n_alone:,}."] * (
            n_alone > 0
        )
    results = _families.cross_validate(data, task, rows, folds, seed, jobs)
    notes += [f"{one['model']} failed: {one['error']}" for one in results if "error" in one]
    say(*notes, f"Scores are means over {folds} folds. Seconds are for one fold.")
    metric = _scoring.METRICS[task]
    if json:
        setup = {"task": task, "metric": metric, "rows": len(rows), "folds": folds}
        print_json(setup | {"results": results, "notes": notes})
        return
    print_table(
        ("family", "model", metric, "deviation", "seconds"),
        (
            [one["family"], one["model"]]
            + [
                f"{one[key]:.3f}" if key in one else "-"
                for key in ("score", "deviation", "seconds")
            ]
            for one in results
        ),
    )
