"""How fast a restricted machine learns at each step, and how often its chains jump."""

import math

import numpy as np

from hebbkit import schedules
from hebbkit._engine.arrays import Array
from hebbkit._schema.params import LearningRate
from hebbkit._train.steps import Steps
from hebbkit.boltzmann._rbm_state import RBMState

# Ordinary steps swing the mass from one sharp mode to another. So an automatic fit ends by
# settling: the rate shrinks by a factor at each step, and chains jump often.
_LEARNING_STEPS, _SETTLING_STEPS, _LEAST_SETTLING = 4500, 3000, 0.1
#: An automatic fit takes at least so many steps.
LEAST_STEPS = _LEARNING_STEPS + _SETTLING_STEPS
_FALLING_STREAM_STEPS = 30_000
_STEPS_BETWEEN_JUMPS, _STEPS_BETWEEN_FREQUENT_JUMPS = 20, 5


def rates(state: RBMState, steps: Steps, rate: LearningRate, is_stream: bool) -> Array:
    """Return the rate of each step."""
    if rate != "auto":
        values = steps.values(rate)
    elif is_stream:
        first = _first_rate(state, (1 - _LEAST_SETTLING) * steps.horizon)
        values = steps.values(schedules.inverse_time(first, first / 10, _FALLING_STREAM_STEPS))
    else:
        values = _fit_rates(state, steps)
    # The rows of a short mini-batch weigh no more than others.
    full = steps.batch_size if is_stream else min(steps.batch_size, len(steps.order))
    values[-1] *= (len(steps.indices) - (steps.length - 1) * steps.batch_size) / full
    return values


def steps_between_jumps(step: int, steps: Steps, rate: LearningRate, is_stream: bool) -> int:
    """Jumps cost as much as several steps, so only streams and the end of a fit have many."""
    if rate == "auto" and (is_stream or step >= _start_of_settling(steps.horizon)):
        return _STEPS_BETWEEN_FREQUENT_JUMPS
    return _STEPS_BETWEEN_JUMPS


def _start_of_settling(horizon: int) -> int:
    """Return a step at which chains jump anyway. A very short fit never reaches it."""
    length = max(_LEAST_SETTLING * horizon, min(horizon - _LEARNING_STEPS, _SETTLING_STEPS))
    return math.ceil((horizon - length) / _STEPS_BETWEEN_JUMPS) * _STEPS_BETWEEN_JUMPS


def _fit_rates(state: RBMState, steps: Steps) -> Array:
    at, start = steps.first + np.arange(steps.length), _start_of_settling(steps.horizon)
    falling = 1 - 0.97 * at / start
    settling = 0.03 * 0.01 ** (np.maximum(at - start, 0) / max(steps.horizon - start, 1))
    return _first_rate(state, start) * np.where(at < start, falling, settling)


def _first_rate(state: RBMState, n_learning_steps: float) -> float:
    # Hidden units that move together add up in the visible fields.
    if not (layer := state.layer).is_discrete:
        # Categories are bounded and each is seldom on, so they bear and need longer steps.
        return min(0.05, (1 + 2 * len(layer.members) / len(layer.is_member)) / state.n_hidden)
    # A layer of few units ends worse after steps as long as a wide one needs.
    reach = min(max(state.n_hidden / 4, 8), 16)
    rate = min(0.3, reach / math.sqrt(state.weights.size), reach / state.n_hidden)
    # A long run can afford small steps, which leave fewer stray modes.
    return rate * math.sqrt(min(1, _LEARNING_STEPS / n_learning_steps))
