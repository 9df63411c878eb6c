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


class Rule(NamedTuple):
    """A place in `RULES`, and the rules' parameters."""

    code: int
    steepness: float
    #: The least ratio of the two squared distances at which a row lies in the window.
    window_ratio: float
    epsilon: float
    spares_absent_classes: bool
    #: A misplaced row beyond this squared distance from its class only draws that in.
    leash: float


class Census(NamedTuple):
    """Which units each class has, and what has been seen of both. Steps update it."""

    bounds: Array
    unit_classes: Array
    counts: Array
    last_seen: Array
    gaps: Array


class Lesson(NamedTuple):
    """The rows of a slice. ``order``, ``rates`` and ``shares`` have an entry for each step."""

    X: Array
    y: Array
    order: Array
    rates: Array
    shares: Array
    first_step: int


@inline
def _nearest_own(distances: Array, census: Census, label: int) -> tuple[int, float, float, int]:
    """Return the class's nearest unit, its distance, the next one's, and a vacant unit or -1.

    The class's own distances become infinite, which leaves those of its rivals.
    """
    own, nearest, second, vacant = -1, np.inf, np.inf, -1
    for unit in range(census.bounds[label], census.bounds[label + 1]):
        if census.counts[unit] == 0:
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
    distances: Array, census: Census, rule: Rule, lesson: Lesson, at: int, tally: Array
) -> tuple[int, float, int, float, int]:
    """Return two units, each with its rate, and then the winner."""
    label, share = lesson.y[lesson.order[at]], lesson.shares[at]
    step, n_units = lesson.first_step + at, census.counts.size
    if census.last_seen[label] >= 0:
        census.gaps[label] += _GAP_MEMORY * (step - census.last_seen[label] - census.gaps[label])
    census.last_seen[label] = step
    for unit in range(n_units):
        distances[unit] = distances[unit] if census.counts[unit] > 0 else np.inf
    partner = census.bounds[label]
    if rule.code == _LVQ3:
        partner = _second_least(distances, partner, census.bounds[label + 1])
    own, near, second, vacant = _nearest_own(distances, census, label)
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
        census.counts[vacant] = share
        return vacant, 1.0, rival, 0.0, winner
    if own < 0:
        return rival, 0.0, rival, 0.0, winner
    census.counts[own] += share
    # A heavy row must not throw a prototype past itself.
    rate = min(lesson.rates[at] * share, max(lesson.rates[at], 0.5))
    # Pushes on a class that has left the stream would never be answered by pulls.
    other = census.unit_classes[rival]
    is_absent = step - census.last_seen[other] > _ABSENT_GAPS * census.gaps[other]
    if far == np.inf or census.counts[own] < SETTLED or (is_absent and rule.spares_absent_classes):
        return own, max(share / census.counts[own], _FORGETTING * rate), rival, 0.0, winner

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
def learn(
    columns: Array, census: Census, rule: Rule, lesson: Lesson, tally: Array, scratch: Array
) -> int:
    """Take a step for each row of the lesson, and return the last winner."""
    distances, winner = scratch[0], -1
    for at in range(lesson.order.size):
        if lesson.shares[at] > 0:
            x = lesson.X[online.fetch_ahead(lesson.X, lesson.order, at)]
            online.measure(columns, x, EUCLIDEAN, distances)
            own, pull, rival, push, winner = _choose_moves(
                distances, census, rule, lesson, at, tally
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


def projection_scratch(images: Array, projection: Array) -> tuple[Array, Array, Array, Array]:
    """Return the room in which `learn_with_projection` works."""
    (rank, n_features), width = projection.shape, images.shape[1]
    return np.empty(width), np.empty(n_features), np.empty(rank), np.zeros(width, bool)


@lean_kernel
def learn_with_projection(
    weights: Array,
    projection: Array,
    gradient: Array,
    scale: Array,
    images: Array,
    census: Census,
    rule: Rule,
    lesson: Lesson,
    tally: Array,
    scratch: tuple[Array, Array, Array, Array],
) -> int:
    """Like `learn`, for GMLVQ. ``images`` is room for the projected prototypes, as columns.

    A new projection changes every image, so its gradient is gathered over as many steps as there
    are prototypes. An image is always projected afresh, so slicing cannot change its bits.
    """
    n_units, (rank, n_features), winner = len(weights), projection.shape, -1
    (distances, scaled, image, is_current), period = scratch, max(n_units, 16)
    for at in range(lesson.order.size):
        if lesson.shares[at] > 0:
            for unit in range(n_units):
                if not is_current[unit]:
                    _project(projection, scale, weights[unit], scaled, image)
                    for axis in range(rank):
                        images[axis, unit] = image[axis]
                    is_current[unit] = True
            x = lesson.X[online.fetch_ahead(lesson.X, lesson.order, at)]
            _project(projection, scale, x, scaled, image)
            online.measure(images, image, EUCLIDEAN, distances)
            own, pull, rival, push, winner = _choose_moves(
                distances, census, rule, lesson, at, tally
            )
            near, far, is_rescaled = 0.0, 0.0, False
            is_trusted = lesson.shares[at] > _LEAST_TRUST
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
                    for axis in range(rank if factor else 0):
                        along = factor * (image[axis] - images[axis, unit])
                        for j in range(n_features):
                            gradient[axis, j] += along * scaled[j]
            if is_rescaled:
                is_current[:] = False
        if (lesson.first_step + at + 1) % period == 0:
            _descend(projection, gradient, _PROJECTION_RATE * lesson.rates[at])
            is_current[:] = False
    return winner
