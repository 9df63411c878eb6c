"""The reader of TSPLIB files (Reinelt, 1991)."""

import re
from pathlib import Path

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit.io._lines import Line, read_lines
from hebbkit.io.atomic import PathLike
from hebbkit.io.quadratic import MOST_VARIABLES
from hebbkit.optimize.tour_problem import TourProblem

_METRICS = ("EUC_2D", "CEIL_2D", "ATT", "GEO")
_KEYWORD = re.compile(r"([A-Za-z_]+)\s*(?::\s*(.*))?$")
_SECTIONS = ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION")
_FLEET_KEYWORDS = ("CAPACITY", "SALESMEN", "VEHICLES")
# Some programs close every section with this, as the format does its lists of edges.
_CLOSING = "-1"
# The triangle that each format fills row by row, and how far it keeps from the diagonal. By
# symmetry, a triangle read column by column is the other one read row by row.
_TRIANGLES = {
    "UPPER_ROW": (np.triu_indices, 1),
    "LOWER_COL": (np.triu_indices, 1),
    "UPPER_DIAG_ROW": (np.triu_indices, 0),
    "LOWER_DIAG_COL": (np.triu_indices, 0),
    "LOWER_ROW": (np.tril_indices, -1),
    "UPPER_COL": (np.tril_indices, -1),
    "LOWER_DIAG_ROW": (np.tril_indices, 0),
    "UPPER_DIAG_COL": (np.tril_indices, 0),
}


class _File:
    """The keywords of a file, each with its line and value, and the lines of its sections."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.keywords: dict[str, tuple[Line, str]] = {}
        self.sections: dict[str, list[Line]] = {}
        section, lines = None, read_lines(path)
        for line in lines:
            if not (match := _KEYWORD.match(line.text)):
                if section is None:
                    raise line.error("expected 'KEYWORD: value' or the name of a section")
                section.append(line)
                continue
            if (name := match[1].upper()) == "EOF":
                break
            if name in self.keywords and name != "COMMENT":
                raise line.error(f"{name} is also on line {self.keywords[name][0].place}")
            if name not in _SECTIONS and (name.endswith("_SECTION") or match[2] is None):
                raise line.error(f"the sections that can be read are {', '.join(_SECTIONS)}")
            if name in _FLEET_KEYWORDS:
                raise line.error("this is a vehicle-routing problem, and only TSP can be read")
            self.keywords[name] = line, match[2] or ""
            section = self.sections.setdefault(name, []) if name in _SECTIONS else None
        for line in lines:
            if line.text.upper().startswith("DIMENSION"):
                raise line.error("a second problem follows EOF; give each its own file")

    def require(self, name: str) -> tuple[Line, str]:
        if name not in self.keywords:
            raise ValueError(f"{self.path} has no {name} line.")
        return self.keywords[name]

    def choice(self, name: str, options: tuple[str, ...]) -> str:
        line, value = self.require(name)
        if (word := value.upper().partition(" ")[0]) not in options:
            raise line.error(f"{name} must be one of {', '.join(options)}")
        return word

    def points(self, name: str, n_cities: int) -> Array:
        header, found = self.require(name)[0], {}
        lines = self.sections[name]
        if lines and lines[-1].text == _CLOSING:
            lines = lines[:-1]
        for line in lines:
            city, x, y = line.fields("city x y")
            if (place := line.whole(city, "a city", 1, n_cities)) in found:
                raise line.error("this city is listed twice")
            found[place] = line.number(x), line.number(y)
        if len(found) < n_cities:
            raise header.error(f"DIMENSION is {n_cities:,}, but {len(found):,} cities follow")
        return np.array([found[place] for place in sorted(found)])

    def distances(self, n_cities: int) -> Array:
        layout = self.choice("EDGE_WEIGHT_FORMAT", ("FULL_MATRIX", *_TRIANGLES))
        header = self.require("EDGE_WEIGHT_SECTION")[0]
        lines = self.sections["EDGE_WEIGHT_SECTION"]
        values = [line.number(field) for line in lines for field in line.text.split()]
        count = n_cities**2
        if layout in _TRIANGLES:
            count = n_cities * (n_cities + 1) // 2 - n_cities * abs(_TRIANGLES[layout][1])
        if values[count:] == [float(_CLOSING)]:
            values.pop()
        if len(values) != count:
            raise header.error(f"{layout} needs {count:,} numbers, but {len(values):,} follow")
        if layout not in _TRIANGLES:
            matrix = np.reshape(values, (n_cities, n_cities))
        else:
            indices, offset = _TRIANGLES[layout]
            rows, columns = indices(n_cities, offset)
            matrix = np.zeros((n_cities, n_cities))
            matrix[rows, columns] = matrix[columns, rows] = values
        # Files often put a large number there.
        np.fill_diagonal(matrix, 0)
        return matrix


def read_tsplib(path: PathLike) -> TourProblem:
    """Read a TSPLIB file for `solve_tsp`. Its city 1 becomes city 0.

    Distances may be EUC_2D, CEIL_2D, ATT, GEO, or EXPLICIT in any of the matrix formats.
    """
    file = _File(path)
    if "TYPE" in file.keywords:
        file.choice("TYPE", ("TSP", "ATSP"))
    line, dimension = file.require("DIMENSION")
    n_cities = line.whole(dimension, "DIMENSION", 1, MOST_VARIABLES)
    stem = Path(Path(path).name.removesuffix(".gz")).stem
    name = file.keywords["NAME"][1] if "NAME" in file.keywords else stem
    metric = file.choice("EDGE_WEIGHT_TYPE", (*_METRICS, "EXPLICIT"))
    if metric != "EXPLICIT":
        if file.sections.get("EDGE_WEIGHT_SECTION"):
            raise file.require("EDGE_WEIGHT_SECTION")[0].error(
                f"these distances count only with EDGE_WEIGHT_TYPE: EXPLICIT, not {metric}"
            )
        return TourProblem(
            name=name, points=file.points("NODE_COORD_SECTION", n_cities), metric=metric
        )
    shown = "DISPLAY_DATA_SECTION"
    points = file.points(shown, n_cities) if shown in file.sections else None
    return TourProblem(
        name=name, points=points, distances=file.distances(n_cities), metric="explicit"
    )
