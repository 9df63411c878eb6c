"""Runs a local learning rule on a layer, and reports a mistake in a user's rule at its own line."""

import dis
import itertools
import linecache
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from hebbkit._data.rows import Rows
from hebbkit._engine import plasticity
from hebbkit._engine.arrays import Array
from hebbkit._engine.plasticity import ACTIVATIONS, Regime
from hebbkit._ops import Totals

__all__ = ["ACTIVATIONS", "TOTALS", "CompiledRule", "Regime", "activation", "compile_rule", "train"]

#: The weighted sum of the squared outputs.
TOTALS = ("power",)
_STORES = ("STORE_FAST", "STORE_DEREF")


class CompiledRule(NamedTuple):
    """A rule, the training loop into which it is compiled, and the values of its named numbers."""

    function: Callable[..., Any]
    kernel: Callable[..., None]
    numbers: tuple[Any, ...]


def compile_rule(
    function: Callable[..., Any],
    numbers: Iterable[float | None],
    weights: Array,
    state: Array,
    *,
    is_layer_rule: bool,
    is_built_in: bool,
) -> CompiledRule:
    """Compile a rule for a layer with such arrays. A user's is first tried on copies of them."""
    values, source = tuple(map(weights.dtype.type, numbers)), function
    if not is_built_in:
        source = plasticity.compiled_rule(function, is_layer_rule)
        _try_rule(source, is_layer_rule, weights, state, values)
    return CompiledRule(function, plasticity.trainer(source, is_layer_rule), values)


def train(
    rule: CompiledRule,
    weights: Array,
    state: Array,
    mean: Array,
    rows: Rows,
    indices: Array,
    rates: Array,
    regime: Regime,
    totals: Totals,
) -> Array:
    """Learn in place from the rows at ``indices``, a batch at each rate. Return the last output."""
    (n_units, n_features), dtype = weights.shape, weights.dtype
    pre = np.empty((regime.batch_size, n_features), dtype)
    post = np.empty((regime.batch_size, n_units), dtype)
    output, lengths = np.ones((2, n_units), dtype)
    layer = plasticity.Layer(weights, state, mean, pre, post, output, lengths)
    given = rows.sample_weight
    row_weights = np.ones(len(indices)) if given is None else given[indices]
    try:
        rule.kernel(
            rows.X, rows.y, indices, row_weights, rates, layer, regime, rule.numbers, totals.values
        )
    except IndexError:
        raise _out_of_bounds(rule.function) from None
    return output


def activation(name: str, weights: Array) -> Callable[[Array], Array]:
    """Return the function that turns rows of these units' summed inputs into outputs, in place."""
    lengths = np.linalg.norm(weights, axis=1) if name == "winner" else np.zeros(0, weights.dtype)

    def activate(sums: Array) -> Array:
        if name != "linear":
            plasticity.activate_rows(sums, ACTIVATIONS[name], lengths)
        return sums

    return activate


def _try_rule(
    compiled: Any, is_layer_rule: bool, weights: Array, state: Array, numbers: tuple[Any, ...]
) -> None:
    """Take one step of a compiled rule on copies. Raise a ValueError if that fails."""
    rule, one = compiled.py_func, weights.dtype.type(1)
    arguments: Any = (one, one, one)
    if is_layer_rule:
        _refuse_rebinding(rule)
        pre, post = np.ones_like(weights[0]), np.ones(len(weights), weights.dtype)
        arguments = (weights.copy(), pre, post, one / 100, state.copy())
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
        raise _out_of_bounds(rule) from None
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


def _out_of_bounds(rule: Any) -> ValueError:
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
