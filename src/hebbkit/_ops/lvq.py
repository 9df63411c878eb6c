"""The steps of learning vector quantization, in the input's space or in a learned projection.

Units lie in class order, and those of class c are ``bounds[c]`` to ``bounds[c + 1]``.
"""

import math
from typing import NamedTuple

import numpy as np

from hebbkit._engine import online
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, lean_kernel
from hebbkit._engine.metrics import EUCLIDEAN
from hebbkit._ops import Totals

RULES = ("lvq1", "lvq2.1", "lvq3", "glvq", "gmlvq")
_LVQ1, _LVQ21, _LVQ3, _GLVQ, _GMLVQ = range(len(RULES))

#: A prototype follows the mean of its rows until it has had this many, and only then the rule.
SETTLED = 30.0
#: GMLVQ widens the scale of a feature whose values lie more than this many scales apart.
REACH = 4.0
# Among shuffled rows, a class is missing for this many of its usual gaps once in e^12 times.
_ABSENT_GAPS = 12.0
_GAP_MEMORY = 0.05
# A row of less weight, as a wild one is, widens no scale.
_LEAST_TRUST = 0.01
# The least share of the rate at which a prototype follows the mean, so that old pushes fade.
_FORGETTING = 0.1
# The length of a step of the unit-norm projection, as a share of the learning rate.
_PROJECTION_RATE = 0.6

#: The weighted sums of the wrong answers and of the loss, and the sum of the weights.
TOTALS = ("mistakes", "loss", "weight")


class Settings(NamedTuple):
    """A place in `RULES`, and the rules' parameters."""

    code: int
    steepness: float
    #: The least ratio of the two squared distances at which a row lies in the window.
    window_ratio: float
    epsilon: float
    spares_absent_classes: bool
    #: A misplaced row beyond this squared distance from its class only draws that in.
    leash: float


class Roster(NamedTuple):
    """Which units each class has, and what has been seen of both. Steps update it."""

    bounds: Array
    unit_classes: Array
    counts: Array
    last_seen: Array
    gaps: Array


class Samples(NamedTuple):
    """The rows of a slice. ``order``, ``rates`` and ``weights`` have an entry for each step."""

    X: Array
    y: Array
    order: Array
    rates: Array
    weights: Array
    first_step: int


class Metric(NamedTuple):
    """GMLVQ measures the length of ``projection @ ((x - w) / scale)``. Steps update it."""

    projection: Array
    gradient: Array
    scale: Array


def pull_and_push(
    weights: Array,
    metric: Metric | None,
    roster: Roster,
    rule: Settings,
    samples: Samples,
    totals: Totals,
) -> tuple[Array, int]:
    """Take a step for each of the samples. Return the weights, and the last winner."""
    if metric is None:
        columns = online.to_columns(weights)
        winner = _learn(columns, roster, rule, samples, totals.values, online.scratch(columns))
        return online.from_columns(columns, len(weights)), winner
    rank, n_features = metric.projection.shape
    images = online.to_columns(np.zeros((len(weights), rank)))
    width = images.shape[1]
    scratch = np.empty(width), np.empty(n_features), np.empty(rank), np.zeros(width, bool)
    return weights, _learn_with_projection(
        weights, *metric, images, roster, rule, samples, totals.values, scratch
    )


@inline
def _nearest_own(distances: Array, roster: Roster, label: int) -> tuple[int, float, float, int]:
    """Return the class's nearest unit, its distance, the next one's, and a vacant unit or -1.

    The class's own distances become infinite, which leaves those of its rivals.
    """
    own, nearest, second, vacant = -1, np.inf, np.inf, -1
    for unit in range(roster.bounds[label], roster.bounds[label + 1]):
        if roster.counts[unit] == 0:
            vacant = unit if vacant < 0 else vacant
        elif distances[unit] < nearest:
            own, nearest, second = unit, float(distances[unit]), nearest
        else:
            second = min(second, float(distances[unit]))
        distances[unit] = np.inf
    return own, nearest, second, vacant


@inline
def _count_below(distances: Array, n_units: int, limit: float) -> int:
    count = 0
    for unit in range(n_units):
        count += distances[unit] < limit
    return count


@inline
def _choose_moves(
    distances: Array, roster: Roster, rule: Settings, samples: Samples, at: int, tally: Array
) -> tuple[int, float, int, float, int]:
    """Return two units, each with its rate, and then the winner."""
    label, share = samples.y[samples.order[at]], samples.weights[at]
    step, n_units = samples.first_step + at, roster.counts.size
    if roster.last_seen[label] >= 0:
        roster.gaps[label] += _GAP_MEMORY * (step - roster.last_seen[label] - roster.gaps[label])
    roster.last_seen[label] = step
    for unit in range(n_units):
        distances[unit] = distances[unit] if roster.counts[unit] > 0 else np.inf
    partner = roster.bounds[label]
    if rule.code == _LVQ3:
        partner = _second_least(distances, partner, roster.bounds[label + 1])
    own, near, second, vacant = _nearest_own(distances, roster, label)
    rival = online.first_least(distances, n_units)
    far = float(distances[rival])
    is_right = near < far or (near == far and 0 <= own < rival)
    winner = own if is_right else rival
    total = near + far
    mu = (near - far) / total if 0 < total < np.inf else 1.0 - 2.0 * is_right
    loss = 1 / (1 + math.exp(-rule.steepness * mu))
    tally[0] += share * (not is_right)
    tally[1] += share * loss
    tally[2] += share
    if vacant >= 0 and near > 0:
        roster.counts[vacant] = share
        return vacant, 1.0, rival, 0.0, winner
    if own < 0:
        return rival, 0.0, rival, 0.0, winner
    roster.counts[own] += share
    # A heavy row must not throw a prototype past itself.
    rate = min(samples.rates[at] * share, max(samples.rates[at], 0.5))
    # Pushes on a class that has left the stream would never be answered by pulls.
    other = roster.unit_classes[rival]
    is_absent = step - roster.last_seen[other] > _ABSENT_GAPS * roster.gaps[other]
    if far == np.inf or roster.counts[own] < SETTLED or (is_absent and rule.spares_absent_classes):
        return own, max(share / roster.counts[own], _FORGETTING * rate), rival, 0.0, winner

    pull = push = 0.0
    if rule.code == _LVQ1:
        pull, push = (rate, 0.0) if is_right else (0.0, rate)
    elif rule.code >= _GLVQ:
        if total > 0:
            slope = 8 * rate * loss * (1 - loss) / total
            pull, push = slope * far, slope * near
    elif second < far:
        if rule.code == _LVQ3:
            pull, push, rival = rule.epsilon * rate, -rule.epsilon * rate, partner
    elif (
        min(near, far) > rule.window_ratio * max(near, far)
        and _count_below(distances, n_units, near) < 2
    ):
        pull = push = rate
    if near > rule.leash and not is_right:
        # Where classes overlap, prototypes gain a little by backing away together, without end.
        pull, push = max(pull, rate), 0.0
    return own, pull, rival, -push, winner


@inline
def _second_least(values: Array, start: int, stop: int) -> int:
    first = second = start
    for place in range(start + 1, stop):
        if values[place] < values[first]:
            first, second = place, first
        elif second == first or values[place] < values[second]:
            second = place
    return second


@lean_kernel
def _learn(
    columns: Array, roster: Roster, rule: Settings, samples: Samples, tally: Array, scratch: Array
) -> int:
    """Take a step for each of the samples, and return the last winner."""
    distances, winner = scratch[0], -1
    for at in range(samples.order.size):
        if samples.weights[at] > 0:
            x = samples.X[online.fetch_ahead(samples.X, samples.order, at)]
            online.measure(columns, x, EUCLIDEAN, distances)
            own, pull, rival, push, winner = _choose_moves(
                distances, roster, rule, samples, at, tally
            )
            for unit, rate in ((own, pull), (rival, push)):
                if rate:
                    online.move_one(columns, unit, x, rate)
    return winner


@inline
def _project(projection: Array, scale: Array, x: Array, scaled: Array, image: Array) -> None:
    for j in range(x.size):
        scaled[j] = x[j] / scale[j]
    for axis in range(len(projection)):
        total = 0.0
        for j in range(x.size):
            total += projection[axis, j] * scaled[j]
        image[axis] = total


@inline
def _norm(matrix: Array) -> float:
    total = 0.0
    for row in range(len(matrix)):
        for j in range(matrix.shape[1]):
            total += matrix[row, j] ** 2
    return math.sqrt(total)


@inline
def _descend(projection: Array, gradient: Array, length: float) -> None:
    """Take a step of ``length`` against the gradient, and return to unit norm."""
    size = _norm(gradient)
    if size > 0:
        for axis in range(len(projection)):
            for j in range(projection.shape[1]):
                projection[axis, j] -= length * gradient[axis, j] / size
                gradient[axis, j] = 0.0
        size = _norm(projection)
        for axis in range(len(projection)):
            for j in range(projection.shape[1]):
                projection[axis, j] /= size


@lean_kernel
def _learn_with_projection(
    weights: Array,
    projection: Array,
    gradient: Array,
    scale: Array,
    images: Array,
    roster: Roster,
    rule: Settings,
    samples: Samples,
    tally: Array,
    scratch: tuple[Array, Array, Array, Array],
) -> int:
    """Like `_learn`, for GMLVQ. ``images`` is room for the projected prototypes, as columns.

    A new projection changes every image, so its gradient is gathered over as many steps as there
    are prototypes. An image is always projected afresh, so slicing cannot change its bits.
    """
    n_units, (rank, n_features), winner = len(weights), projection.shape, -1
    (distances, scaled, image, is_current), period = scratch, max(n_units, 16)
    for at in range(samples.order.size):
        if samples.weights[at] > 0:
            for unit in range(n_units):
                if not is_current[unit]:
                    _project(projection, scale, weights[unit], scaled, image)
                    for axis in range(rank):
                        images[axis, unit] = image[axis]
                    is_current[unit] = True
            x = samples.X[online.fetch_ahead(samples.X, samples.order, at)]
            _project(projection, scale, x, scaled, image)
            online.measure(images, image, EUCLIDEAN, distances)
            own, pull, rival, push, winner = _choose_moves(
                distances, roster, rule, samples, at, tally
            )
            near, far, is_rescaled = 0.0, 0.0, False
            is_trusted = samples.weights[at] > _LEAST_TRUST
            for axis in range(rank):
                near += (image[axis] - images[axis, own]) ** 2
                far += (image[axis] - images[axis, rival]) ** 2
            # The push holds the rate and the slope of the loss, which the gradient shares.
            slope = -push / near / (near + far) if near > 0 else 0.0
            for unit, rate, factor in ((own, pull, slope * far), (rival, push, -slope * near)):
                if rate:
                    for j in range(n_features):
                        difference = float(x[j]) - weights[unit, j]
                        # A stream may show a feature's range only after its scale was set.
                        if unit == own and is_trusted and abs(difference) > REACH * scale[j]:
                            scale[j], is_rescaled = abs(difference) / REACH, True
                        scaled[j] = difference / scale[j]
                        weights[unit, j] += rate * difference
                    is_current[unit] = False
                    if not factor:
                        continue
                    for axis in range(rank):
                        along = factor * (image[axis] - images[axis, unit])
                        for j in range(n_features):
                            gradient[axis, j] += along * scaled[j]
            if is_rescaled:
                is_current[:] = False
        if (samples.first_step + at + 1) % period == 0:
            _descend(projection, gradient, _PROJECTION_RATE * samples.rates[at])
            is_current[:] = False
    return winner
