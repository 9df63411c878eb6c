"""``class_weight``, which every classifier takes."""

import functools
from collections import Counter
from typing import Any

import numpy as np

from hebbkit._data import Block, Blocks
from hebbkit._data.checks import check_sample_weight
from hebbkit._data.domain import Domain
from hebbkit._engine.arrays import Array
from hebbkit._schema import params

ClassWeight = dict[Any, float] | str | None

_WEIGHT = params.number(0)
CLASS_WEIGHT = params.one_of(None, "balanced") | params.Allowed(
    "a dict from labels to weights of at least 0",
    lambda value: isinstance(value, dict) and all(map(_WEIGHT.accepts, value.values())),
)


def resolve(class_weight: ClassWeight, labels: list[Any], totals: Array) -> Array:
    """Return the weight of each of all the ``labels``, given the ``totals`` of their rows."""
    if class_weight is None:
        return np.ones(len(labels))
    if isinstance(class_weight, str):
        mean = totals.sum() / np.count_nonzero(totals)
        return np.divide(mean, totals, out=np.zeros(len(labels)), where=totals > 0)
    unknown = class_weight.keys() - labels
    # A fold may lack a class, so a spare key is a mistake only if some class has none.
    if unknown and set(labels) - class_weight.keys():
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    return np.array([class_weight.get(label, 1) for label in labels], np.float64)


def weigh_rows(class_weight: ClassWeight, rows: Block | Blocks, classes: list[Any]) -> Any:
    """Multiply the rows' weights by their classes'. ``classes`` are those known from elsewhere."""
    totals = _totals(rows) if isinstance(rows, Block) else rows.fold(_totals, _added)
    labels = list(dict.fromkeys([*classes, *totals]))
    weights = resolve(class_weight, labels, np.array([totals[label] for label in labels], float))
    weigh = functools.partial(_weigh, dict(zip(labels, weights, strict=True)))
    return weigh(rows) if isinstance(rows, Block) else rows.mapped(weigh)


def _read(block: Block) -> tuple[list[Any], Array, Array]:
    """Return a block's labels, each row's place among them, and its weight."""
    labels = np.asarray(block.y)
    if labels.ndim == 2 and labels.shape[1] > 1:
        raise ValueError("class_weight needs one label for each row. Use sample_weight.")
    found = Domain()
    codes = found.read_labels(labels, labels.reshape(-1))
    if block.sample_weight is None:
        weights: Any = np.ones(len(codes))
    elif np.any(block.sample_weight):
        weights = check_sample_weight(codes, block.sample_weight)
    else:
        # Other blocks may have weight.
        weights = np.zeros(len(codes))
    return found.classes.tolist(), codes, weights


def _totals(block: Block) -> Counter[Any]:
    labels, codes, weights = _read(block)
    return Counter(dict(zip(labels, np.bincount(codes, weights), strict=True)))


def _added(first: Counter[Any], second: Counter[Any]) -> Counter[Any]:
    # The sum of two counters would drop a label without weight.
    return Counter({label: first[label] + second[label] for label in (*first, *second)})


def _weigh(by_label: dict[Any, float], block: Block) -> Block:
    labels, codes, weights = _read(block)
    return block._replace(sample_weight=weights * np.array([by_label[x] for x in labels])[codes])
