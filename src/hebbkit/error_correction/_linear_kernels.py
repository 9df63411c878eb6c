"""Compiled passes of the perceptron and the delta rule.

``weights`` is float64 with one row for each unit, and the bias in its last column. ``frame`` has
two rows, a centre and a scale, and a unit sees the input ``(x - centre) * scale``.
"""

from typing import NamedTuple

import numpy as np

from hebbkit._engine import simd
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, lean_kernel
from hebbkit._engine.online import fetch_ahead

ACTIVATIONS = {"linear": 0, "logistic": 1, "tanh": 2, "softmax": 3}
ALGORITHMS = {"plain": 0, "averaged": 1, "pocket": 2}
_LOGISTIC, _TANH, _SOFTMAX = (ACTIVATIONS[name] for name in ("logistic", "tanh", "softmax"))
_AVERAGED, _POCKET = ALGORITHMS["averaged"], ALGORITHMS["pocket"]
# A lead below this share of what one step adds to it is a tie that rounding has hidden.
_ROUNDING = 1e-9


class Decay(NamedTuple):
    """The penalty ``strength * |w|^2 / 2``, applied once in ``period`` steps for all of them."""

    strength: float
    period: int
    first_step: int
    #: What the inputs were multiplied by, and so the weights are too before they count. Or empty.
    whitener: Array
    scratch: Array


@inline
def _fetch(X: Array, rows: Array, step: int) -> int:
    """Like `fetch_ahead`, but further ahead for short rows, whose steps are over sooner."""
    fetch_ahead(X, rows, min(step + (12 if X.shape[1] <= 64 else 0), rows.size - 1))
    return int(rows[step])


@inline
def _place(row: Array, frame: Array, x: Array) -> float:
    """Write a row as the units see it into x. Return its squared length, with the bias input."""
    width = simd.lanes(x, 1)
    squares, end = simd.zeros(x, width), row.size - row.size % width
    for j in range(0, end, width):
        values = simd.convert(simd.load(row, j, width), np.float64)
        values = (values - simd.load(frame, (0, j), width)) * simd.load(frame, (1, j), width)
        simd.store(x, j, values)
        squares = simd.fma(values, values, squares)
    length = 1 + simd.total(squares)
    for j in range(end, row.size):
        x[j] = (row[j] - frame[0, j]) * frame[1, j]
        length += x[j] * x[j]
    return length


@inline
def _net(weights: Array, unit: int, x: Array) -> float:
    width = simd.lanes(weights, 2)
    sums, end = simd.zeros(weights, width), x.size - x.size % width
    for j in range(0, end, width):
        values = simd.convert(simd.load(x, j, width), np.float64)
        sums = simd.fma(simd.load(weights, (unit, j), width), values, sums)
    net, half = weights[unit, x.size], simd.lanes(weights, 1)
    if end:
        net += simd.total(sums)
    if x.size - end >= half:
        rest = simd.convert(simd.load(x, end, half), np.float64)
        net += simd.total(simd.load(weights, (unit, end), half) * rest)
        end += half
    for j in range(end, x.size):
        net += simd.item(weights, (unit, j)) * simd.item(x, j)
    return net


@inline
def _add(weights: Array, unit: int, x: Array, factor: float) -> None:
    width = simd.lanes(x, 1)
    end = x.size - x.size % width
    for j in range(0, end, width):
        before = simd.load(weights, (unit, j), width)
        simd.store(weights, (unit, j), simd.fma(factor, simd.load(x, j, width), before))
    for j in range(end, x.size):
        weights[unit, j] += factor * x[j]
    weights[unit, x.size] += factor


@inline
def _respond(weights: Array, x: Array, activation: int, outputs: Array) -> None:
    largest, total = -np.inf, 0.0
    for unit in range(len(weights)):
        outputs[unit] = net = _net(weights, unit, x)
        largest = max(largest, net)
        if activation == _LOGISTIC:
            outputs[unit] = 1 / (1 + np.exp(-net))
        elif activation == _TANH:
            outputs[unit] = np.tanh(net)
    if activation == _SOFTMAX:
        for unit in range(len(weights)):
            outputs[unit] = np.exp(outputs[unit] - largest)
            total += outputs[unit]
        for unit in range(len(weights)):
            outputs[unit] /= total


@lean_kernel
def _shrink(weights: Array, decay: Decay, rate: float) -> None:
    """Take ``period`` steps down the penalty. The bias goes free."""
    share, matrix, seen = rate * decay.strength * decay.period, decay.whitener, decay.scratch
    for unit in range(len(weights)):
        if not matrix.size:
            for j in range(seen.size):
                weights[unit, j] *= 1 - min(share, 1.0)
            continue
        for i in range(seen.size):
            total = 0.0
            for j in range(seen.size):
                total += matrix[i, j] * weights[unit, j]
            seen[i] = share * total
        for i in range(seen.size):
            for j in range(seen.size):
                weights[unit, j] -= seen[i] * matrix[i, j]


@lean_kernel
def write_inputs(X: Array, frame: Array, inputs: Array) -> None:
    """Write the rows as the units see them."""
    for row in range(len(X)):
        _place(X[row], frame, inputs[row])


@lean_kernel
def write_nets(X: Array, weights: Array, nets: Array) -> None:
    """Write a row of net inputs for each unit, summed in float64."""
    for row in range(len(X)):
        for unit in range(len(weights)):
            nets[unit, row] = _net(weights, unit, X[row])


@lean_kernel
def write_winners(nets: Array, winners: Array) -> None:
    """Write the class for each column of net inputs. A lone unit is on for the second class."""
    for row in range(winners.size):
        best, winner = nets[0, row], int(len(nets) == 1 and nets[0, row] > 0)
        for unit in range(1, len(nets)):
            winner = unit if nets[unit, row] > best else winner
            best = max(best, nets[unit, row])
        winners[row] = winner


@lean_kernel
def perceptron_steps(
    X: Array,
    labels: Array,
    rows: Array,
    rates: Array,
    frame: Array,
    weights: Array,
    kept: Array,
    runs: Array,
    algorithm: int,
    first_step: int,
    margin: float,
    x: Array,
    nets: Array,
    tally: Array,
) -> int:
    """Correct the weights on each row whose class leads by ``margin`` or less.

    ``tally`` counts the mistakes and the corrections. Return the last row's answer, in which a tie
    goes against the row.

    ``kept`` is the pocket, or the sum of each change times its step, from which the average
    follows. ``runs`` is the current and the longest run of right answers. ``x`` is scratch.
    """
    answer = 0
    for step in range(rows.size):
        length = _place(X[_fetch(X, rows, step)], frame, x)
        simd.prefetch(labels, rows[min(step + 16, rows.size - 1)])
        label, rate = labels[rows[step]], rates[step]
        for unit in range(len(weights)):
            nets[unit] = _net(weights, unit, x)
        tie = _ROUNDING * rate * length
        if len(weights) == 1:
            up, down, lead = label - 1, -label, (2 * label - 1) * nets[0]
        else:
            up, down = label, int(label == 0)
            for unit in range(down + 1, len(weights)):
                if unit != up and nets[unit] > nets[down] + tie:
                    down = unit
            lead = nets[up] - nets[down]
        answer = label if lead > tie else 1 - label if len(weights) == 1 else down
        if rate == 0:
            continue
        if lead > margin + tie:
            runs[0] += 1
            if algorithm == _POCKET and runs[0] > runs[1]:
                runs[1] = runs[0]
                for unit in range(len(weights)):
                    for j in range(kept.shape[1]):
                        kept[unit, j] = weights[unit, j]
            continue
        tally[0] += lead <= tie
        tally[1] += 1
        runs[0] = 0
        for unit, change in ((up, rate), (down, -rate)):
            if unit >= 0:
                _add(weights, unit, x, change)
                if algorithm == _AVERAGED:
                    _add(kept, unit, x, change * (first_step + step))
    return answer


@inline
def _count_load(tally: Array, load: float) -> None:
    tally[2] += load
    tally[3] += load > 2


@lean_kernel
def online_steps(
    X: Array,
    Y: Array,
    shares: Array,
    rows: Array,
    rates: Array,
    frame: Array,
    weights: Array,
    activation: int,
    most_load: float,
    decay: Decay,
    tally: Array,
    outputs: Array,
    x: Array,
) -> None:
    """Apply the delta rule to one row a step. ``shares`` weighs the steps' rows, unless empty.

    A step's *load* is its rate times the curvature of the cost along it. At 1 it lands on the
    least cost, and above 2 it raises the cost. ``tally`` adds up weighted squared errors, weights,
    loads, and loads above 2. ``x`` is scratch.
    """
    due = -(decay.first_step + 1) % decay.period if decay.strength else -1
    for step in range(rows.size):
        length = _place(X[_fetch(X, rows, step)], frame, x)
        targets = Y[_fetch(Y, rows, step)]
        share = shares[step] if shares.size else 1.0
        rate = min(rates[step] * share, most_load / length)
        _respond(weights, x, activation, outputs)
        if step == due:
            _shrink(weights, decay, rates[step])
            due += decay.period
        for unit in range(len(weights)):
            error = targets[unit] - outputs[unit]
            _add(weights, unit, x, rate * error)
            tally[0] += share * error * error
        tally[1] += share
        _count_load(tally, rate * length)


@lean_kernel
def group_steps(
    X: Array,
    Y: Array,
    shares: Array,
    rows: Array,
    rates: Array,
    frame: Array,
    weights: Array,
    activation: int,
    most_load: float,
    decay: Decay,
    tally: Array,
    outputs: Array,
    x: Array,
    size: int,
    changes: Array,
    bends: Array,
) -> float:
    """Like `online_steps`, but each step makes the mean change of ``size`` rows.

    ``changes`` and ``bends`` are scratch, and start at zero. Return the last step's summed cost.
    """
    cost = 0.0
    for step in range(rates.size):
        cost = 0.0
        first, stop = step * size, min(step * size + size, rows.size)
        for at in range(first, stop):
            _place(X[_fetch(X, rows, at)], frame, x)
            share = shares[at] if shares.size else 1.0
            _respond(weights, x, activation, outputs)
            for unit in range(len(weights)):
                error = Y[rows[at], unit] - outputs[unit]
                _add(changes, unit, x, share * error)
                cost += share * error * error / 2
            tally[1] += share
        tally[0] += 2 * cost
        for at in range(first, stop):
            _place(X[rows[at]], frame, x)
            for unit in range(len(weights)):
                bends[unit] += (shares[at] if shares.size else 1.0) * _net(changes, unit, x) ** 2
        if decay.strength and (decay.first_step + step + 1) % decay.period == 0:
            _shrink(weights, decay, rates[step] * (stop - first) / size)
        # Under a limit, the rows of a short last group count no more than any others.
        rate, load = rates[step] / (size if most_load < np.inf else stop - first), 0.0
        for unit in range(len(weights)):
            length = 0.0
            for j in range(weights.shape[1]):
                length += changes[unit, j] ** 2
            curvature = bends[unit] / length if length > 0 else 0.0
            load, factor = max(load, rate * curvature), min(rate, most_load / curvature)
            bends[unit] = 0
            for j in range(weights.shape[1]):
                weights[unit, j] += factor * changes[unit, j]
                changes[unit, j] = 0
        _count_load(tally, load)
    return cost
