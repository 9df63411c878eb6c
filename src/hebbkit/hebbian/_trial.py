"""Tries a user's rule before training, so that a mistake in it is reported at its own line."""

import linecache
import re
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from hebbkit._engine import plasticity


def try_rule(rule: Any, is_layer_rule: bool, layer: plasticity.Layer, numbers: Any) -> None:
    """Compile the rule alone and take one step on copies. Raise a ValueError if that fails."""
    weights, one = layer.weights, layer.weights.dtype.type(1)
    arguments: Any = (one, one, one)
    if is_layer_rule:
        pre, post = np.ones_like(weights[0]), np.ones(len(weights), weights.dtype)
        arguments = (weights.copy(), pre, post, one / 100, layer.state.copy())
    try:
        result = plasticity.checked(rule, is_layer_rule)(*arguments, *numbers)
    except (NumbaError, UnsupportedBytecodeError) as error:
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        reason = next(line for line in text.splitlines() if line and "pipeline" not in line)
        raise ValueError(
            f"The rule {rule.__name__} cannot be compiled, at {_place(rule, text)}\n{reason}\n"
            "A rule may use arithmetic, math, NumPy functions, and helpers marked @numba.njit. "
            "Only a layer rule may make arrays."
        ) from None
    except IndexError:
        raise ValueError(
            f"The rule {rule.__name__} indexes past the end of an array, in {_place(rule)}\n"
            "w is (units, inputs), pre is (inputs,) and post is (units,)."
        ) from None
    if is_layer_rule and result is not None:
        raise ValueError(f"A layer rule changes w in place and returns nothing: {_place(rule)}")
    if not is_layer_rule and not isinstance(result, int | float):
        raise ValueError(
            f"A rule must return the change in one weight, not {result!r}: {_place(rule)}"
        )
    signatures = plasticity.checked(rule, is_layer_rule).nopython_signatures
    if any(isinstance(signature.return_type, types.Optional) for signature in signatures):
        raise ValueError(
            f"The rule {rule.__name__} returns nothing in one of its branches: {_place(rule)}"
        )


def _place(rule: Any, error: str = "") -> str:
    """Return the file, number and text of the rule's line that ``error`` names, or of its first."""
    code = rule.__code__
    own_lines = {line for *_, line in code.co_lines()}
    named = (int(line) for line in re.findall(r'File ".*", line (\d+)', error))
    line = next((line for line in named if line in own_lines), code.co_firstlineno)
    source = linecache.getline(code.co_filename, line).strip()
    return f"{code.co_filename}, line {line}" + f":\n    {source}" * bool(source)
