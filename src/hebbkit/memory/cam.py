"""Content-addressable memory."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.exposed import fitted_property
from hebbkit._core.rowwise import rowwise
from hebbkit._core.traits import ModelTraits
from hebbkit._data import Blocks
from hebbkit._data.checks import check_same_length, unmasked
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.hamming import Bits
from hebbkit._ops import SERIAL
from hebbkit._ops.key_search import Neighbors
from hebbkit._ops.recall import CueCost
from hebbkit._schema import params
from hebbkit._train.loop import Run
from hebbkit._train.steps import Update
from hebbkit.memory import _addresses, _key_table
from hebbkit.memory._addresses import WIDTHS
from hebbkit.memory._base import Memory, either
from hebbkit.memory._key_reader import KeyReader
from hebbkit.memory._key_table import CAMState, KeyRows
from hebbkit.memory._keys import as_values, pack, to_hashes
from hebbkit.memory._recall import Cues, Recall, SingleStep
from hebbkit.memory.diagnosis import Probe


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
        self.table, self.bits = state, pack(cues, state.takes_bytes, SERIAL)
        if state.form not in WIDTHS:
            self.distances, self.nearest = state.index.nearest(self.bits, 1, SERIAL)
            return
        # A route that nearly matches is no route, and of those that do, the longest counts.
        self.nearest = state.index.best_matches(self.bits, SERIAL)[:, None]
        self.distances = np.zeros(self.nearest.shape, np.int64)
        if (self.nearest < 0).any():
            row = cues.first_row + int(self.nearest.argmin())
            raise ValueError(f"No prefix holds address {row}. Use lookup, which has a default.")

    def output(self) -> Array:
        table, nearest = self.table, self.nearest[:, 0]
        if table.values is not None:
            return table.values[nearest]
        keys = table.keys[nearest]
        if table.care is not None:
            keys |= self.bits.values & ~table.care[nearest]
        if table.takes_bytes:
            return to_hashes(keys) if table.form == "hashes" else keys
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

    Keys may also be uint64 hashes, or IP prefixes: see `from_prefixes`. Among prefixes,
    `recall` takes the longest that matches.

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

    Notes
    -----
    A longer hash is a row of a uint64 matrix. Python's integers and int64, which is read by its 64
    bits, serve as hashes too if one of the table's first keys exceeds 255.

    The first search that needs an index builds it, and files, pickles and copies hold none.
    Addresses are looked up in the ranges into which the prefixes cut them, with a table on their
    first bits. Other lookups and `match` use a hash table for each pattern of don't-cares that many
    keys share, and scan the other keys. Without don't-cares, `within` uses a hash table for each of
    several parts of the keys, at about 16 bytes a key each. It chooses the parts from a sample,
    gives equal keys one entry, and scans if that would be faster. `search`, `recall`, and any batch
    of queries with don't-cares scan.

    Neither `add` nor `remove` copies the table at each call. New keys get a small index of their
    own, which merges with the older ones as it grows. Removed keys are passed over until they
    number about ``32 sqrt(n)`` of n, and are then swept out together. Until then, reading
    ``keys_``, ``care_`` or ``values_`` makes a copy without the gaps. A change that fails or is
    interrupted leaves the table as it was.

    References
    ----------
    Pagiamtzis and Sheikholeslami (2006). Content-addressable memory (CAM) circuits and
    architectures: a tutorial and survey. *IEEE Journal of Solid-State Circuits* 41, 712-727.

    Norouzi, Punjani and Fleet (2012). Fast search in Hamming space with multi-index hashing.
    *IEEE Conference on Computer Vision and Pattern Recognition*.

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

    @fitted_property
    def keys_(self) -> Array:
        """The packed keys."""
        return self._state.completed().keys

    @fitted_property
    def care_(self) -> Array | None:
        """The bits of the keys that count; None if all do."""
        return self._state.completed().care

    @fitted_property
    def values_(self) -> Array | None:
        """The value of each key, if they have any."""
        return self._state.completed().values

    @classmethod
    def from_prefixes(cls, prefixes: Any, values: Any = None, *, n_jobs: int | None = None) -> Self:
        """Make a routing table, whose `lookup` finds the longest prefix that holds an address.

        IPv4 and IPv6 never match each other: ``::/0`` does not hold ``10.0.0.1``, and
        ``::ffff:10.0.0.1`` is IPv6. Text that `ipaddress` cannot read raises an error that names
        it.

        Addresses may be text, `ipaddress` objects or their packed bytes, a matrix of 4 or 16 bytes
        a row in network order, or a uint64 matrix of two columns with the high half first. An
        integer below 2^32 is IPv4, unless the table has only ever held IPv6.

        Lookups are fastest with a uint32 array, and a ``default`` of the same type as the values.
        To replace a route, remove it first.

        Parameters
        ----------
        prefixes : sequence of text, or of `ipaddress` networks
            IPv4, IPv6 or both. A bare address is a prefix of full length, and bits beyond the
            length are dropped. Of equal prefixes, the first wins.
        values : sequence, optional
            By default none, or those of ``prefixes`` if it is a dict.

        Examples
        --------
        >>> routes = CAM.from_prefixes(["10.0.0.0/8", "10.1.0.0/16", "::/0"], ["a", "b", "c"])
        >>> routes.lookup(["10.1.2.3", "10.2.3.4", "2001:db8::1", "192.0.2.1"]).tolist()
        ['b', 'a', 'c', None]
        """
        if values is None and isinstance(prefixes, Mapping):
            values = list(prefixes.values())
        table = cls(n_jobs=n_jobs)
        table._check_params()
        return table.fit(_addresses.read_prefixes(prefixes, table._ops)[0], values)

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
        self._check_params()
        keys, is_single = self._reader(self._state if self._fitted else None).as_batch(keys)
        return self.partial_fit(keys, [values] if is_single and values is not None else values)

    def remove(self, keys: Any = None, *, indices: ArrayLike | None = None) -> Self:
        """Remove every copy of ``keys``, don't-cares alike, or else the entries at ``indices``.

        Later entries move up. If one of them is not in the table, nothing is removed.
        """
        fitted = self._require_fitted().copy()
        if (keys is None) == (indices is None):
            raise ValueError("Give either the keys to remove or their indices=.")
        state = fitted.state
        if keys is None:
            slots = state.index.slots(_check_indices(indices, state.index.n_keys))
        else:
            if state.form in WIDTHS:
                prefixes = _addresses.read_prefixes(keys, self._ops)[0]
                _key_table.require_stored(~prefixes.are_foreign(state.form))
                wanted = prefixes.narrowed(state.form)
            else:
                wanted = self._read_queries(keys)[0]
            n_bits = state.count_bits(fitted.domain)
            slots = _key_table.find_copies(state, wanted, n_bits, self._ops)
        _key_table.remove_slots(state, slots)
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
        if k > (index := self._state.index).n_keys:
            raise ValueError(f"k is {k}, but the table holds only {index.n_keys} keys.")
        require_memory(16.0 * k * len(bits.values), "The result", "Lower k, or search in batches.")
        distances, slots = index.nearest(bits, int(k), self._ops)
        indices = index.places(slots)
        return (distances[0], indices[0]) if is_single else (distances, indices)

    def within(self, queries: Any, radius: int) -> Neighbors:
        """Find all keys at a Hamming distance of ``radius`` or less from each query.

        Returns
        -------
        offsets : array of shape (queries + 1,)
            The entries of query i are at ``offsets[i]:offsets[i + 1]`` in the other two.
        distances, indices : flat arrays
            The Hamming distances and the keys' places in the table, nearest first.

        Examples
        --------
        >>> hashes = np.array([0b0000, 0b0011, 0b0111], np.uint64)
        >>> CAM().fit(hashes).within([0b0001, 0b1111], radius=1)
        Neighbors(offsets=array([0, 2, 3]), distances=array([1, 1, 1]), indices=array([0, 1, 2]))
        """
        params.integer(0).check("radius", radius)
        if self._shards is not None:
            return self._shards.answer(self, "within", unmasked(queries), (radius,), {})
        return self._within(self._read_queries(queries)[0], int(radius))

    @rowwise
    def match(self, queries: Any) -> Any:
        """Find all keys that agree with each query.

        Returns
        -------
        list with an array of indices for each query, or that array for a single query
        """
        if (reader := self._reader(self._state)).are_addresses(queries):
            self._check_params()
            # An address of a version that the table lacks matches nothing.
            keys, is_single = reader.address_keys(queries)
            offsets, _, indices = self._within(keys.narrowed(form := reader.form), 0)
            stops = np.where(keys.are_foreign(form), 0, offsets[1:])
        else:
            bits, is_single = self._read_queries(queries)
            offsets, _, indices = self._within(bits, 0)
            stops = offsets[1:]
        matches = [indices[a:b] for a, b in zip(offsets[:-1].tolist(), stops.tolist(), strict=True)]
        return matches[0] if is_single else matches

    @rowwise
    def lookup(self, queries: Any, default: Any = None) -> Any:
        """Find for each query the matching key with the fewest don't-cares.

        A table of prefixes takes addresses: as text, as integers, or as rows of 4 or 16 bytes.

        Returns
        -------
        array with an entry for each query, or that entry for a single query
            The key's value, or without values its index; ``default`` where no key matches. If
            ``default`` is needed and is not of the values' kind, the array holds objects.
        """
        state, ops = self._state, self._ops
        if self._reader(state).are_addresses(queries):
            self._check_params()
            addresses, is_single = _addresses.read_addresses(queries, state.form, ops)
            slots = state.index.longest_prefixes(addresses, ops)
        else:
            bits, is_single = self._read_queries(queries)
            slots = state.index.best_matches(bits, ops)
        found = _key_table.fetch(state, slots, default, ops)
        return found[0] if is_single else found

    def _check_params(self) -> None:
        super()._check_params()
        if self.packed and self.threshold is not None:
            raise ValueError("threshold= does not apply to packed keys.")

    def _within(self, queries: Bits, radius: int) -> Neighbors:
        found = (index := self._state.index).within(queries, radius, self._ops)
        return found._replace(indices=index.places(found.indices))

    def _read(self, data: Data, domain: Domain, state: CAMState | None) -> Rows:
        keys, form = self._reader(state).read_keys(data.X, domain)
        stored = None if state is None else state.values
        if state is not None and (data.y is None) != (stored is None):
            raise ValueError("Either every key in the table has a value, or none has.")
        if data.y is None:
            return KeyRows(keys, None, form)
        y = as_values(data.y)
        check_same_length(keys.values, y, "y")
        if stored is not None and y.shape[1:] != stored.shape[1:]:
            raise ValueError(f"Each value must have shape {stored.shape[1:]}, not {y.shape[1:]}.")
        return KeyRows(keys, y, form)

    def _start(self, rows: Rows, run: Run) -> CAMState:
        assert isinstance(rows, KeyRows)
        keys, care = rows.keys.take(np.arange(0))
        values = None if rows.y is None else rows.y[:0]
        return CAMState(
            packed=bool(self.packed), form=rows.form, keys=keys, care=care, values=values
        )

    def _train(self, state: CAMState, rows: Rows, run: Run) -> None:
        assert isinstance(rows, KeyRows)
        if rows.form != state.form:
            _key_table.admit_both_versions(state)
        n_bits = state.count_bits(run.domain)
        rule = functools.partial(_key_table.add_steps, keys=rows.keys, n_bits=n_bits)
        run.one_pass(state, rows, Update(rule))

    def _reader(self, state: CAMState | None) -> KeyReader:
        return KeyReader(self.packed, self.threshold, state, self._ops)

    def _check_cues(self, cues: Any) -> Cues:
        checked = super()._check_cues(self._reader(self._state).query_rows(cues))
        self._require_fixed_params(self._state)
        return checked

    def _read_cues(self, cues: Any) -> tuple[Cues, bool]:
        return super()._read_cues(self._reader(self._state).query_rows(cues))

    def _read_queries(self, queries: Any) -> tuple[Bits, bool]:
        cues, is_single = self._read_cues(queries)
        return pack(cues, self._state.takes_bytes, self._ops), is_single

    def _start_recall(self, cues: Cues) -> Recall:
        if not (state := self._state).index.n_keys:
            raise ValueError("The table is empty, so there is nothing to recall.")
        return NearestKey(state, cues)

    def _cue_cost(self) -> CueCost:
        return CueCost(self._state.keys.size / 8 + 64 * self.n_features_in_, together=64)

    def _probe(self) -> Probe:
        state, ops = self._state.completed(), self._ops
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
        if name in ("match", "within"):
            return self._within(bits, arguments[0] if arguments else 0).indices
        if name == "lookup":
            slots = index.best_matches(bits, self._ops)
            return slots[slots >= 0]
        k = arguments[0] if arguments else options.get("k", 1)
        params.integer(1).check("k", k)
        return index.nearest(bits, min(k, len(self.keys_)), self._ops)[1]

    def _renumber(self, name: str, answer: Any, places: Array) -> Any:
        """Return an answer with its indices of keys replaced by ``places``."""
        if name == "within":
            return answer._replace(indices=places[answer.indices])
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
