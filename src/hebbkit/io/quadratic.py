"""Readers of Max-Cut and QUBO files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from hebbkit._engine.arrays import Array
from hebbkit.io._lines import Line, first_line, read_lines
from hebbkit.io.atomic import PathLike

MOST_VARIABLES = 20_000_000
_MOST_ENTRIES = 2_000_000_000


def _entries(
    lines: Iterator[Line], header: Line, count: int, nodes: range
) -> tuple[Array, Array, Array]:
    """Return the two ends, counted from 0, the value and the line number of each entry."""
    entries: list[tuple[float, ...]] = []
    for line in lines:
        i, j, value = line.fields("i j value")
        if len(entries) == count:
            raise line.error(f"line {header.place} promises only {count:,} entries")
        ends = (line.whole(end, "a node", nodes[0], nodes[-1]) - nodes[0] for end in (i, j))
        entries.append((*ends, line.place, line.number(value)))
    if len(entries) < count:
        raise header.error(
            f"it promises {count:,} entries, but the file ends after {len(entries):,}"
        )
    table = np.array(entries).reshape(-1, 4).T
    return table[:2].astype(np.int64), table[3], table[2].astype(np.int64)


def _refuse_repeats(path: PathLike, ends: Array, places: Array, noun: str) -> None:
    """Refuse a pair that comes twice, either way round: its values might add up, or be copies."""
    keys = ends.min(axis=0) * MOST_VARIABLES + ends.max(axis=0)
    order = np.argsort(keys, kind="stable")
    if (repeats := np.flatnonzero(np.diff(keys[order]) == 0)).size:
        first, again = places[order[repeats[0] : repeats[0] + 2]]
        raise ValueError(
            f"{path}, line {again}: this {noun} is also on line {first}. List it once."
        )


def _counted_entries(path: PathLike) -> tuple[int, Array, Array, Array]:
    """Return the size and the `_entries` of a file that starts with two counts."""
    lines = read_lines(path, ("#", "%"))
    header = first_line(lines, path)
    nodes, edges = header.fields("nodes edges")
    n_nodes = header.whole(nodes, "the number of nodes", 1, MOST_VARIABLES)
    count = header.whole(edges, "the number of edges", 0, _MOST_ENTRIES)
    return n_nodes, *_entries(lines, header, count, range(1, n_nodes + 1))


def read_biqmac(path: PathLike) -> Any:
    """Read a QUBO in BiqMac's sparse layout, and return its symmetric matrix for `solve_qubo`.

    The first line is ``variables entries``, and each other one ``i j value``, with variables from
    1. An entry off the diagonal stands on both sides of it, and so counts twice.
    """
    size, ends, values, places = _counted_entries(path)
    _refuse_repeats(path, ends, places, "pair of variables")
    halves = np.where(ends[0] == ends[1], values / 2, values)
    one_way = scipy.sparse.csr_array((halves, tuple(ends)), (size, size))
    return one_way + one_way.T


def read_gset(path: PathLike) -> Any:
    """Read a graph in Gset format, and return its symmetric sparse matrix for `max_cut`.

    The first line is ``nodes edges``, and each other one ``i j weight``, with nodes from 1.
    A loop is refused, since it is the sign of a QUBO in the same layout.

    A file is also refused if it has fewer or more entries than it promises, gives an edge twice, or
    has over 20,000,000 nodes. The same limits hold in `read_biqmac` and `read_qbsolv`.

    Problem files are UTF-8, perhaps gzipped. A malformed line is named by its number.
    """
    n_nodes, ends, weights, places = _counted_entries(path)
    if (loops := places[ends[0] == ends[1]]).size:
        raise ValueError(
            f"{path}, line {loops[0]}: this joins a node to itself, so the file looks like a QUBO "
            "in BiqMac's layout, which read_biqmac reads, as `hebbkit solve` does a file named "
            ".qubo. If it is a graph, delete its loops, which no cut crosses."
        )
    _refuse_repeats(path, ends, places, "edge")
    one_way = scipy.sparse.csr_array((weights, tuple(ends)), (n_nodes, n_nodes))
    return one_way + one_way.T


def read_qbsolv(path: PathLike) -> Any:
    """Read a QUBO in qbsolv format, and return its sparse matrix for `solve_qubo`.

    After ``p qubo topology variables diagonals couplers``, each line is ``i j value``, with
    variables from 0, and counts once. Lines that start with ``c`` are comments.
    """
    lines = read_lines(path, ("c", "C", "#"))
    header = first_line(lines, path)
    layout = "p qubo topology variables diagonals couplers"
    if (fields := header.fields(layout))[0].lower() != "p" or fields[1].lower() != "qubo":
        raise header.error(f"expected '{layout}'")
    size = header.whole(fields[3], "the number of variables", 1, MOST_VARIABLES)
    count = sum(header.whole(field, "a count", 0, _MOST_ENTRIES) for field in fields[4:])
    ends, values, places = _entries(lines, header, count, range(size))
    _refuse_repeats(path, ends, places, "pair of variables")
    return scipy.sparse.csr_array((values, tuple(ends)), (size, size))
