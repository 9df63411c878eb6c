"""Tries a user's rule before training, so that a mistake in it is reported at its own line."""

import dis
import itertools
import linecache
import re
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from hebbkit._engine import plasticity

_STORES = ("STORE_FAST", "STORE_DEREF")


def try_rule(compiled: Any, is_layer_rule: bool, layer: plasticity.Layer, numbers: Any) -> None:
    """Take one step of a compiled rule on copies. Raise a ValueError if that fails."""
    rule = compiled.py_func
    weights, one = layer.weights, layer.weights.dtype.type(1)
    arguments: Any = (one, one, one)
    if is_layer_rule:
        _refuse_rebinding(rule)
        pre, post = np.ones_like(weights[0]), np.ones(len(weights), weights.dtype)
        arguments = (weights.copy(), pre, post, one / 100, layer.state.copy())
    try:
        result = compiled(*arguments, *numbers)
    except (NumbaError, UnsupportedBytecodeError) as error:
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        reason = next(line for line in text.splitlines() if line and "pipeline" not in line)
        raise ValueError(
            f"The rule {rule.__name__} cannot be compiled, at {_place(rule, text)}\n{reason}\n"
            "A rule may use arithmetic, math, NumPy functions, and helpers that do the same. "
            "Only a layer rule may make arrays."
        ) from None
    except IndexError:
        raise out_of_bounds(rule) from None
    if is_layer_rule and result is not None:
        raise ValueError(f"A layer rule changes w in place and returns nothing: {_place(rule)}")
    if not is_layer_rule and not isinstance(result, int | float):
        raise ValueError(
            f"A rule must return the change in one weight, not {result!r}: {_place(rule)}"
        )
    signatures = compiled.nopython_signatures
    if any(isinstance(signature.return_type, types.Optional) for signature in signatures):
        raise ValueError(
            f"The rule {rule.__name__} returns nothing in one of its branches: {_place(rule)}"
        )


def out_of_bounds(rule: Any) -> ValueError:
    """Return the error for a rule that used an index which its array does not have."""
    return ValueError(
        f"The rule {rule.__name__} indexes past the end of an array, in {_place(rule)}\n"
        "w is (units, inputs), pre is (inputs,) and post is (units,)."
    )


def _refuse_rebinding(rule: Any) -> None:
    """Refuse ``w = w + ...``, which makes a new array and leaves the layer's as it was."""
    arguments = rule.__code__.co_varnames
    for before, step in itertools.pairwise(dis.get_instructions(rule)):
        # From Python 3.13, one instruction may store a name and then store or load another.
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        stored = names[: step.opname.count("STORE")] if step.opname.startswith(_STORES) else ()
        is_in_place = before.opname == "BINARY_OP" and before.argrepr.endswith("=")
        for name in {arguments[0], arguments[4]}.intersection(stored[is_in_place:]):
            line = step.positions.lineno if step.positions else None
            raise ValueError(
                f"The rule {rule.__name__} gives the name {name} to a new array, so the layer "
                f"would learn nothing. Write in place, as {name} += ... or {name}[:] = ..., at "
                + _at(rule, line)
            )


def _place(rule: Any, error: str = "") -> str:
    """Return the file, number and text of the rule's line that ``error`` names, or of its first."""
    own_lines = {line for *_, line in rule.__code__.co_lines()}
    named = (int(line) for line in re.findall(r'File ".*", line (\d+)', error))
    return _at(rule, next((line for line in named if line in own_lines), None))


def _at(rule: Any, line: int | None) -> str:
    code = rule.__code__
    line = line or code.co_firstlineno
    place, source = f"{code.co_filename}, line {line}", linecache.getline(code.co_filename, line)
    return f"{place}:\n    {source.strip()}" if source else place
