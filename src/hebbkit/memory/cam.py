"""Content-addressable memory."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.exposed import Exposed
from hebbkit._core.growing import Room
from hebbkit._core.rowwise import rowwise
from hebbkit._core.traits import ModelTraits
from hebbkit._data import Blocks
from hebbkit._data.alphabet import read_bits
from hebbkit._data.checks import check_same_length
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.hamming import Bits
from hebbkit._ops import SERIAL, Ops
from hebbkit._ops.key_search import KeyIndex
from hebbkit._ops.recall import CueCost
from hebbkit._schema import params
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.state import State, derived
from hebbkit._train.steps import Notes, Steps, Update
from hebbkit.memory._base import Memory, as_matrix, either
from hebbkit.memory._keys import as_values, care_of, from_bytes, lossless_dtype, pack
from hebbkit.memory._recall import Cues, Recall, SingleStep
from hebbkit.memory.diagnosis import Probe


class CAMState(State):
    """Packed keys, the bits of them that count (None if all do), and their values."""

    #: Whether the user's keys were packed already.
    packed: Annotated[bool, params.FLAG]
    keys: Annotated[Array, Tensor("uint8", "keys bytes")]
    care: Annotated[Array | None, Tensor("uint8", "keys bytes", optional=True)]
    values: Annotated[Array | None, Tensor("any", "keys ...", optional=True)]
    room: Room = dataclasses.field(default_factory=Room)

    @property
    def bits(self) -> Bits:
        """The keys, with their don't-cares."""
        return Bits(self.keys, self.care)

    @derived
    def index(self) -> KeyIndex:
        """The keys, laid out for searches."""
        return KeyIndex(self.bits)

    def count_bits(self, domain: Domain) -> int:
        """Return the length of a key."""
        return domain.n_features_in * (8 if self.packed else 1)

    def snapshot(self) -> dict[str, Any]:
        return {"weights": self.keys}

    def check(self, domain: Domain) -> None:
        n_bytes = -(-self.count_bits(domain) // 8)
        if self.keys.shape[1] != n_bytes or domain.alphabet == "real":
            raise ValueError(f"keys_ must hold two-valued keys of {n_bytes} bytes.")


def add_steps(state: CAMState, steps: Steps, keys: Bits, n_bits: int) -> Notes:
    """Add one of the keys a step, with its row's y as the value."""
    these, room = slice(steps.start, steps.stop), state.room
    new = keys.take(these)
    if new.care is not None or state.care is not None:
        state.care = room.append("care", care_of(state.bits, n_bits), care_of(new, n_bits).copy())
    state.keys = room.append("keys", state.keys, new.values.copy())
    if state.values is not None:
        values = steps.rows.targets
        is_alike = values.dtype == state.values.dtype
        dtype = values.dtype if is_alike else lossless_dtype(state.values, values)
        state.values = room.append("values", state.values, values[these].copy(), dtype)
    return {}


def find_copies(state: CAMState, wanted: Bits, n_bits: int, ops: Ops) -> Array:
    """Return the indices of the keys that equal one of those wanted, don't-cares alike."""
    stored_care, wanted_care = care_of(state.bits, n_bits), care_of(wanted, n_bits)
    places = []
    for row, matches in enumerate(state.index.matches(wanted, ops)):
        places.append(matches[(stored_care[matches] == wanted_care[row]).all(axis=1)])
        if not places[-1].size:
            raise ValueError(f"Key {row} is not in the table. Nothing was removed.")
    return np.concatenate(places)


def _check_indices(indices: Any, n_keys: int) -> Array:
    indices = np.ravel(indices)
    is_whole = indices.dtype.kind in "iu" or not indices.size
    if not is_whole or ((indices < 0) | (indices >= n_keys)).any():
        raise ValueError(f"indices must be whole numbers from 0 to {n_keys - 1}.")
    return np.asarray(indices, np.int64)


class NearestKey(SingleStep):
    """Answers with the value of the key at the least Hamming distance, or with that key."""

    def __init__(self, state: CAMState, cues: Cues) -> None:
        super().__init__(cues)
        self.table, self.bits = state, pack(cues, state.packed, SERIAL)
        self.distances, self.nearest = state.index.nearest(self.bits, 1, SERIAL)

    def output(self) -> Array:
        table, nearest = self.table, self.nearest[:, 0]
        if table.values is not None:
            return table.values[nearest]
        keys = table.keys[nearest]
        if table.care is not None:
            keys |= self.bits.values & ~table.care[nearest]
        if table.packed:
            return keys
        return self.cues.answer(np.unpackbits(keys, axis=1, count=self.cues.values.shape[1]))

    def energy(self) -> Array:
        return self.distances[:, 0].astype(np.float64)


@dataclass(eq=False, repr=False, kw_only=True)
class CAM(Memory[CAMState]):
    """A table that is searched by content: exactly, or by Hamming distance, at any bit width.

    Keys and queries are rows of bits. NaN is a don't-care, which agrees with anything, and so is 0
    in a query among bipolar keys. Ties go to the key that was stored first. `recall` returns the
    value of the nearest key, or the key itself if there are no values, and reports the distance as
    the energy.

    Parameters
    ----------
    packed : bool
        Keys and queries are bytes of eight bits each, as uint8 rows or ``bytes`` objects, and are
        never unpacked. They have no don't-cares.
    threshold : float, optional
        Reads any numbers as bits, on where they exceed it.
    n_jobs : int, optional
        Threads. By default, all cores.

    Attributes
    ----------
    keys_, care_ : uint8 arrays of shape (keys, bytes)
        The packed keys, and the bits of them that count; None if all do.
    values_ : array or None

    References
    ----------
    Pagiamtzis and Sheikholeslami (2006). Content-addressable memory (CAM) circuits and
    architectures: a tutorial and survey. *IEEE Journal of Solid-State Circuits* 41, 712-727.

    Examples
    --------
    A routing table finds the longest matching prefix:

    >>> x = float("nan")
    >>> routes = CAM().fit([[1, x, x, x], [1, 0, x, x], [x, x, x, x]], ["east", "west", "default"])
    >>> routes.lookup([[1, 0, 1, 1], [1, 1, 0, 0], [0, 0, 0, 1]]).tolist()
    ['west', 'east', 'default']
    """

    packed: bool = False
    threshold: float | None = None
    n_jobs: int | None = None

    _state_type = CAMState
    _traits = ModelTraits(
        weights="examples",
        answer="recall",
        may_take_targets=True,
        holds_values=True,
        takes_bits=True,
        learns_in_epochs=False,
        keeps_rows=True,
    )
    _params = {"packed": params.FLAG}
    _fixed_params = ("packed",)
    _takes_targets = "optional"
    _has_dont_cares = True

    keys_ = Exposed[Array]()
    care_ = Exposed[Array | None]()
    values_ = Exposed[Array | None]()

    def fit(  # type: ignore[override]
        self, X: Any = None, y: Any = None, *, keys: Any = None, values: Any = None
    ) -> Self:
        """Empty the table and store ``keys`` (or X), with optional ``values`` (y) of any type."""
        return self._learn(Data(either(X=X, keys=keys), either(y=y, values=values)), partial=False)

    def partial_fit(  # type: ignore[override]
        self, X: Any = None, y: Any = None, *, keys: Any = None, values: Any = None
    ) -> Self:
        """Store more keys after those in the table."""
        return self._learn(Data(either(X=X, keys=keys), either(y=y, values=values)), partial=True)

    def add(self, keys: Any, values: Any = None) -> Self:
        """`partial_fit` that also takes one key, with its value."""
        keys, is_single = as_matrix(from_bytes(keys, self.packed))
        return self.partial_fit(keys, [values] if is_single and values is not None else values)

    def remove(self, keys: Any = None, *, indices: ArrayLike | None = None) -> Self:
        """Remove every copy of ``keys``, don't-cares alike, or else the entries at ``indices``.

        Later entries move up. If one of them is not in the table, nothing is removed.
        """
        fitted = self._require_fitted().copy()
        if (keys is None) == (indices is None):
            raise ValueError("Give either the keys to remove or their indices=.")
        state, is_kept = fitted.state, np.ones(len(fitted.state.keys), bool)
        if keys is None:
            is_kept[_check_indices(indices, len(is_kept))] = False
        else:
            wanted, n_bits = self._read_queries(keys)[0], state.count_bits(fitted.domain)
            is_kept[find_copies(self._state, wanted, n_bits, self._ops)] = False
        state.keys, state.care = state.bits.take(is_kept)
        state.values = None if state.values is None else state.values[is_kept]
        return self._adopt(fitted)

    @rowwise
    def search(self, queries: Any, k: int = 1) -> tuple[Array, Array]:
        """Find each query's k nearest keys.

        Returns
        -------
        distances, indices : arrays of shape (queries, k), or (k,) for a single query
            The Hamming distances and the keys' places in the table, nearest first.
        """
        bits, is_single = self._read_queries(queries)
        params.integer(1).check("k", k)
        if k > (n_keys := len(self._state.keys)):
            raise ValueError(f"k is {k}, but the table holds only {n_keys} keys.")
        require_memory(16.0 * k * len(bits.values), "The result", "Lower k, or search in batches.")
        distances, indices = self._state.index.nearest(bits, int(k), self._ops)
        return (distances[0], indices[0]) if is_single else (distances, indices)

    @rowwise
    def match(self, queries: Any) -> Any:
        """Find all keys that agree with each query.

        Returns
        -------
        list with an array of indices for each query, or that array for a single query
        """
        bits, is_single = self._read_queries(queries)
        matches = self._state.index.matches(bits, self._ops)
        return matches[0] if is_single else matches

    @rowwise
    def lookup(self, queries: Any, default: Any = None) -> Any:
        """Find for each query the matching key with the fewest don't-cares.

        Returns
        -------
        array with an entry for each query, or that entry for a single query
            The key's value, or without values its index; ``default`` where no key matches. If
            ``default`` is needed and is not of the values' kind, the array holds objects.
        """
        bits, is_single = self._read_queries(queries)
        state = self._state
        is_found, places = state.index.best_matches(bits, self._ops)
        found = places if state.values is None else state.values[places]
        if not is_found.all():
            filler = np.asarray(default)
            result = np.empty((len(is_found), *found.shape[1:]), lossless_dtype(found, filler))
            result[is_found], result[~is_found] = found, filler
            found = result
        return found[0] if is_single else found

    def _check_params(self) -> None:
        super()._check_params()
        if self.packed and self.threshold is not None:
            raise ValueError("threshold= does not apply to packed keys.")

    def _read(self, data: Data, domain: Domain, state: CAMState | None) -> Rows:
        X = domain.read_rows(from_bytes(data.X, self.packed))
        if self.packed:
            domain.alphabet = "binary"
        else:
            X, domain.alphabet = read_bits(X, self.threshold, domain.alphabet, allow_nan=True)
        stored = None if state is None else state.values
        if state is not None and (data.y is None) != (stored is None):
            raise ValueError("Either every key in the table has a value, or none has.")
        if data.y is None:
            return Rows(X)
        y = as_values(data.y)
        check_same_length(X, y, "y")
        if stored is not None and y.shape[1:] != stored.shape[1:]:
            raise ValueError(f"Each value must have shape {stored.shape[1:]}, not {y.shape[1:]}.")
        return Rows(X, y)

    def _start(self, rows: Rows, run: Run) -> CAMState:
        n_bytes = rows.n_features if self.packed else -(-rows.n_features // 8)
        keys, values = np.zeros((0, n_bytes), np.uint8), None if rows.y is None else rows.y[:0]
        return CAMState(packed=bool(self.packed), keys=keys, care=None, values=values)

    def _train(self, state: CAMState, rows: Rows, run: Run) -> None:
        keys = pack(Cues(rows.X, run.domain.alphabet, rows.dtype), state.packed, run.ops)
        rule = functools.partial(add_steps, keys=keys, n_bits=state.count_bits(run.domain))
        run.one_pass(state, Rows(keys.values, rows.y), Update(rule))

    def _check_cues(self, cues: Any) -> Cues:
        checked = super()._check_cues(from_bytes(cues, self.packed))
        self._require_fixed_params(self._state)
        return checked

    def _read_cues(self, cues: Any) -> tuple[Cues, bool]:
        return super()._read_cues(from_bytes(cues, self.packed))

    def _read_queries(self, queries: Any) -> tuple[Bits, bool]:
        cues, is_single = self._read_cues(queries)
        return pack(cues, self.packed, self._ops), is_single

    def _start_recall(self, cues: Cues) -> Recall:
        if not len((state := self._state).keys):
            raise ValueError("The table is empty, so there is nothing to recall.")
        return NearestKey(state, cues)

    def _cue_cost(self) -> CueCost:
        return CueCost(self._state.keys.size / 8 + 64 * self.n_features_in_, together=64)

    def _probe(self) -> Probe:
        state, ops = self._state, self._ops
        keys = np.unpackbits(state.keys, axis=1, count=state.count_bits(self._domain)).view(bool)

        def answer(cues: Array) -> tuple[Array, Array]:
            _, nearest = state.index.nearest(Bits(np.packbits(cues, axis=1)), 1, ops)
            return keys[nearest[:, 0]], np.zeros(len(cues), bool)

        return Probe(keys, keys, answer)

    def _leave_in_blocks(self, blocks: Blocks, data: Data, *, is_fresh: bool) -> None:
        from hebbkit._core.shards import leave_rows_in_place

        leave_rows_in_place(self, blocks, None, is_fresh=is_fresh)

    def _wanted_rows(self, name: str, queries: Any, *arguments: Any, **options: Any) -> Array:
        """Return the keys on which the answer of the method ``name`` depends."""
        (bits, _), index = self._read_queries(queries), self._state.index
        if name == "match":
            return np.concatenate(index.matches(bits, self._ops))
        if name == "lookup":
            return index.best_matches(bits, self._ops)[1]
        k = arguments[0] if arguments else options.get("k", 1)
        params.integer(1).check("k", k)
        return index.nearest(bits, min(k, len(self.keys_)), self._ops)[1]

    def _renumber(self, name: str, answer: Any, places: Array) -> Any:
        """Return an answer with its indices of keys replaced by ``places``."""
        if name == "search":
            return answer[0], places[answer[1]]
        if name == "match":
            return (
                [places[found] for found in answer] if isinstance(answer, list) else places[answer]
            )
        if name == "lookup" and self.values_ is None:
            raise ValueError(
                "lookup on distributed keys needs values. Fit with some, or use match."
            )
        return answer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        # A value of any shape is one target.
        tags.target_tags.multi_output = False
        return tags
