"""``hebbkit solve``: Max-Cut, QUBO and travelling-salesman files."""

import contextlib
import functools
import inspect
import re
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from hebbkit.cli import _options as options
from hebbkit.cli._cluster import connected
from hebbkit.cli._console import countdown, print_fields, print_json, say
from hebbkit.cli._outputs import check_outputs
from hebbkit.cli._settings import parse_settings, require_known

# Each format has its own way to count variables, nodes or cities.
_FIRST_NUMBER = {"qubo": 0, "max-cut": 1, "tour": 1}
# The first lines of other formats that such problems come in.
_LOOK_ALIKES = {
    r"%%matrixmarket\b.*": "a Matrix Market file",
    r"p\s+(edges?|col|sp|w?cnf)\b.*": "a DIMACS file",
    r"\d+": "a file of OR-Library, or a matrix after its size",
    r"\d+[\s,]+\d+[\s,]+[-+.\de]+": "a list of entries without the line of counts",
}


def solve(
    problem_file: Annotated[
        Path, typer.Argument(metavar="FILE", help="In Gset, qbsolv or TSPLIB format.")
    ],
    *,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Search for this long.")
    ] = None,
    maximize: Annotated[
        bool, typer.Option("--maximize", help="Maximise a QUBO, in place of minimising it.")
    ] = False,
    settings: options.Settings = None,
    output: Annotated[Path | None, options.output_option("A table for the best solution.")] = None,
    report: options.ReportFile = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    json: options.Json = False,
) -> None:
    """Solve a Max-Cut, QUBO or travelling-salesman problem."""
    check_outputs([output, report], [problem_file])
    values = {"time_limit": time_limit, "random_state": seed, "n_jobs": jobs}
    values |= parse_settings(settings)

    import hebbkit

    kind = _detect(problem_file)
    if kind == "tour" and scheduler is not None:
        raise ValueError("Tours are solved on this machine, so they take no --scheduler.")
    with hebbkit.io.table_writer(output) if output else contextlib.nullcontext() as writer:
        problem, solver, note = _read(problem_file, kind, maximize, values)
        with connected(scheduler), countdown("Solving", time_limit):
            began = time.perf_counter()
            solution = solver(problem, **values)
            seconds = time.perf_counter() - began
        table = _as_table(kind, solution.state)
        if writer:
            writer.write(table)
    if report:
        points = problem.points if kind == "tour" else None
        page = hebbkit.report.solution_report(
            solution, points=points, title=problem_file.name, numbered_from=_FIRST_NUMBER[kind]
        )
        page.save(report)
    say(note, *(f"Wrote {path}." for path in (output, report) if path))
    if json:
        found = {"value": solution.value, "solution": table.iloc[:, 1], "seconds": seconds}
        print_json({"problem": kind, **found, "output": output, "report": report})
    else:
        name = {"max-cut": "cut", "qubo": "value", "tour": "length"}[kind]
        print_fields({name: f"{solution.value:.15g}", "seconds": round(seconds, 2)})


def _detect(path: Path) -> str:
    """Tell the formats apart by the first line that is no comment."""
    from hebbkit.io._lines import read_lines

    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is a pipe. Save the problem as a file first.")
    for line in read_lines(path, ("#",)):
        for pattern, name in _LOOK_ALIKES.items():
            if re.fullmatch(pattern, line.text.lower()):
                raise line.error(f"this starts {name}, and no Gset, qbsolv or TSPLIB file")
        words = line.text.lower().split()
        if words[:2] == ["p", "qubo"]:
            return "qubo"
        if words[0].partition(":")[0] in ("name", "type", "comment", "dimension"):
            return "tour"
        if len(words) == 2 and all(word.isdecimal() for word in words):
            return "max-cut"
        if not words[0].startswith(("c", "%")):
            raise line.error("this starts no Gset, qbsolv or TSPLIB file")
    raise ValueError(f"{path} holds no Gset, qbsolv or TSPLIB problem.")


def _read(path: Path, kind: str, maximize: bool, values: dict[str, Any]) -> tuple[Any, Any, str]:
    """Return the problem, its solver and a sentence on it."""
    from hebbkit import io, optimize
    from hebbkit.optimize.solvers import Options

    if kind == "tour":
        if maximize:
            raise ValueError("--maximize does not apply to tours, which are made short.")
        known = list(inspect.signature(optimize.solve_tsp).parameters)[3:]
        require_known(values, known, "The solver of tours")
        cities = io.read_tsplib(path)
        return cities, optimize.solve_tsp, f"Read {cities.n_cities:,} cities in TSPLIB format."
    require_known(values, Options.__annotations__, "The solver")
    if kind == "max-cut":
        graph = io.read_gset(path)
        # Without a diagonal, nothing in the file tells a QUBO from a graph.
        if maximize or {".qubo", ".bqp"} & {*path.suffixes}:
            sign = "--maximize" if maximize else "its name"
            raise ValueError(
                f"{path} has the layout of a Gset graph, but {sign} says that it is a QUBO. Write "
                "a QUBO in qbsolv format. A graph's cut is maximised without the flag."
            )
        return graph, optimize.max_cut, f"Read a graph of {graph.shape[0]:,} nodes in Gset format."
    matrix = io.read_qbsolv(path)
    aim = "Maximising it." if maximize else "Minimising it; --maximize turns that round."
    note = f"Read a QUBO of {matrix.shape[0]:,} variables in qbsolv format. {aim}"
    return matrix, functools.partial(optimize.solve_qubo, maximize=maximize), note


def _as_table(kind: str, state: Any) -> Any:
    import pandas as pd

    first = _FIRST_NUMBER[kind]
    places = range(first, first + len(state))
    if kind == "qubo":
        return pd.DataFrame({"variable": places, "value": state})
    if kind == "tour":
        return pd.DataFrame({"stop": places, "city": state + first})
    return pd.DataFrame({"node": places, "side": state})
