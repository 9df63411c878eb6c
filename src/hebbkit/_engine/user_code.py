"""Compiles users' functions safely, and knows what they read from outside themselves."""

import hashlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted
from numba.np.ufunc.dufunc import DUFunc

from hebbkit._engine.jit import guarded

# Numba has versions of these packages' functions, so they are not compiled from their source.
_LIBRARIES = {"numba", "numpy", "scipy", "hebbkit", *sys.stdlib_module_names} - {"__main__"}
# These reach memory without a bounds check.
_UNCHECKED = {"flat", "ctypes", "as_strided", "carray", "farray"}


def _names(code: types.CodeType) -> list[str]:
    """Return the global and attribute names in some code, and in the functions inside it."""
    inner = (_names(item) for item in code.co_consts if isinstance(item, types.CodeType))
    return sorted(set(code.co_names).union(*inner))


def _plain(value: Any) -> Any:
    if isinstance(value, DUFunc):
        return value._dispatcher.py_func
    return value.py_func if is_jitted(value) else value


def _is_helper(value: Any) -> bool:
    """Say whether a value is a user's function, with or without one of Numba's decorators."""
    if is_jitted(value) or isinstance(value, DUFunc):
        return True
    is_plain = isinstance(value, types.FunctionType)
    return is_plain and str(value.__module__).split(".")[0] not in _LIBRARIES


def _outside_values(value: Any, names: list[str], seen: set[int]) -> Iterator[Any]:
    """Yield a value, and all that code with these ``names`` can reach through it."""
    yield value
    if isinstance(function := _plain(value), types.FunctionType) and id(function) not in seen:
        # What a function of a library reads does not change.
        if not seen or _is_helper(value):
            seen, names = seen | {id(function)}, _names(function.__code__)
            known = function.__globals__
            reached = [known[name] for name in names if name in known]
            reached += [cell.cell_contents for cell in function.__closure__ or ()]
            for each in (*reached, *(function.__defaults__ or ())):
                yield from _outside_values(each, names, seen)
    elif isinstance(value, types.ModuleType) and id(value) not in seen:
        for name in names:
            if name in vars(value):
                yield from _outside_values(vars(value)[name], names, seen | {id(value)})
    elif isinstance(value, tuple | list | dict) and id(value) not in seen:
        # Only inside a function can a container lead back to itself.
        inside = seen | {id(value)} if seen else seen
        for each in value.items() if isinstance(value, dict) else value:
            yield from _outside_values(each, names, inside)


def fingerprint(value: Any) -> str:
    """Return a hash that changes with a value; for a function, with whatever it reads."""
    digest = hashlib.blake2s(digest_size=8)
    for each in map(_plain, _outside_values(value, [], set())):
        if isinstance(each, np.ndarray):
            digest.update(repr((each.shape, each.dtype)).encode() + each.tobytes())
        elif isinstance(each, types.FunctionType):
            constants = [c for c in each.__code__.co_consts if not isinstance(c, types.CodeType)]
            digest.update(
                each.__code__.co_code + repr((each.__code__.co_names, constants)).encode()
            )
        elif not isinstance(each, tuple | list | dict):
            # A model file turns NumPy's numbers into Python's.
            digest.update(repr(each.item() if isinstance(each, np.generic) else each).encode())
    return digest.hexdigest()


def draws_random_numbers(function: Any) -> bool:
    """Say whether a function, or a helper of it, reaches NumPy's or Python's generator."""
    for each in _outside_values(function, [], set()):
        owner = getattr(each, "__self__", each)
        name = owner.__name__ if isinstance(owner, types.ModuleType) else type(owner).__module__
        if "random" in name.split("."):
            return True
    return False


def compile_afresh(function: Any, *, allocates: bool) -> Any:
    """Compile a function and its helpers with bounds checks, on the values that they read now.

    Numba freezes outside values into a function when it first compiles it, so this compiles copies.
    """
    copies: dict[int, Any] = {}

    def renewed(value: Any, names: list[str]) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        if _is_helper(value):
            return compiled(value, allocates=True)
        if isinstance(value, types.ModuleType):
            helpers = [name for name in names if _is_helper(vars(value).get(name))]
            if helpers:
                module = types.ModuleType(value.__name__)
                vars(module).update(vars(value))
                vars(module).update({name: renewed(vars(value)[name], names) for name in helpers})
                return module
        return value

    def compiled(value: Any, *, allocates: bool) -> Any:
        source = _plain(value)
        known, names = dict(source.__globals__), _names(source.__code__)
        if unchecked := _UNCHECKED.intersection(names):
            raise ValueError(
                f"{source.__name__} uses {min(unchecked)}, whose indices cannot be checked. Index "
                "the array itself, or its ravel()."
            )
        cells = tuple(types.CellType(cell.cell_contents) for cell in source.__closure__ or ())
        copy = types.FunctionType(source.__code__, known, None, source.__defaults__, cells or None)
        is_ufunc = isinstance(value, DUFunc)
        copies[id(value)] = (
            numba.vectorize(copy) if is_ufunc else guarded(copy, allocates=allocates)
        )
        known.update({name: renewed(known[name], names) for name in names if name in known})
        for cell in cells:
            cell.cell_contents = renewed(cell.cell_contents, names)
        if is_ufunc and value._frozen:
            # It was given signatures, which convert its arguments.
            for overload in value._dispatcher.overloads.values():
                copies[id(value)].add(overload.signature)
            copies[id(value)].disable_compile()
        return copies[id(value)]

    return compiled(function, allocates=allocates)
