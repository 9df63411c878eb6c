"""``hebbkit solve``: Max-Cut, QUBO, LP and travelling-salesman files."""

import contextlib
import functools
import inspect
import itertools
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
_FIRST_NUMBER = {"qubo": 0, "biqmac": 1, "lp": 0, "max-cut": 1, "tour": 1}
_QUBO_SUFFIXES = {".qubo", ".bqp", ".sparse"}
# The first lines of other formats that such problems come in.
_LOOK_ALIKES = {
    r"%%matrixmarket\b.*": "a Matrix Market file",
    r"p\s+(edges?|col|sp|w?cnf)\b.*": "a DIMACS file",
    r"\d+": "a file of OR-Library, or a matrix after its size",
    r"\d+[\s,]+\d+[\s,]+[-+.\de]+": "a list of entries without the line of counts",
}


def solve(
    problem_file: Annotated[
        Path, typer.Argument(metavar="FILE", help="In Gset, BiqMac, qbsolv, LP or TSPLIB format.")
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
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Solve a Max-Cut, QUBO, binary LP or tour problem.

    It seeks the largest cut of a Gset graph, the least value of a qbsolv or BiqMac QUBO, an LP
    file's own aim, or the shortest TSPLIB tour. --set passes options to solve_ising or solve_tsp.
    Tours take no --scheduler or --device.

    The content decides the format. BiqMac and Gset files have one layout. Such a file is read as a
    QUBO if it has two entries on the diagonal, or ends in .qubo, .bqp or .sparse.

    -o writes the columns node and side for a cut, stop and city for a tour, and else variable and
    value. Nodes, cities and BiqMac's variables count from 1, qbsolv's count from 0, and an LP
    file's keep their names.
    """
    check_outputs([output, report], [problem_file])
    values: dict[str, Any] = {"time_limit": time_limit, "random_state": seed, "n_jobs": jobs}
    values |= ({} if device is None else {"device": device}) | parse_settings(settings)

    import hebbkit

    kind = _detect(problem_file)
    if device is not None and (kind == "tour" or scheduler is not None):
        raise ValueError("--device runs annealing on this machine: no tours, and no --scheduler.")
    if kind == "tour" and scheduler is not None:
        raise ValueError("Tours are solved on this machine, so they take no --scheduler.")
    with hebbkit.io.table_writer(output) if output else contextlib.nullcontext() as writer:
        problem, solver, note = _read(problem_file, kind, maximize, values)
        with connected(scheduler), countdown("Solving", time_limit):
            began = time.perf_counter()
            solution = solver(problem, **values)
            seconds = time.perf_counter() - began
        table = _as_table(kind, solution)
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
        if values.get("target") is not None:
            found["reached_after"] = solution.reached_after
        print_json(
            {
                "problem": "qubo" if kind == "biqmac" else kind,
                **found,
                "output": output,
                "report": report,
            }
        )
    else:
        name = {"max-cut": "cut", "tour": "length"}.get(kind, "value")
        fields = {name: f"{solution.value:.15g}", "seconds": round(seconds, 2)}
        if values.get("target") is not None:
            after = solution.reached_after
            fields["target"] = "not reached" if after is None else f"reached after {after:.3g} s"
        print_fields(fields)


def _detect(path: Path) -> str:
    """Tell the formats apart by the first line that is no comment."""
    from hebbkit.io._lines import read_lines

    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is a pipe. Save the problem as a file first.")
    for line in (lines := read_lines(path, ("#", "\\"))):
        for pattern, name in _LOOK_ALIKES.items():
            if re.fullmatch(pattern, line.text.lower()):
                raise line.error(
                    f"this starts {name}, and no Gset, BiqMac, qbsolv, LP or TSPLIB file"
                )
        words = line.text.lower().replace("\\", " ").split()
        if words[:2] == ["p", "qubo"]:
            return "qubo"
        if words[0].partition(":")[0] in ("name", "type", "comment", "dimension"):
            return "tour"
        if len(words) == 2 and all(word.isdecimal() for word in words):
            # One loop may be a slip in a graph, which its reader then names.
            loops = (
                each for each in lines if len(ends := each.text.split()) == 3 and ends[0] == ends[1]
            )
            is_qubo = (
                _QUBO_SUFFIXES & {*map(str.lower, path.suffixes)}
                or len(list(itertools.islice(loops, 2))) == 2
            )
            return "biqmac" if is_qubo else "max-cut"
        if re.fullmatch(r"(min|max)(imi[sz]e|imum)?", words[0]):
            return "lp"
        if not words[0].startswith(("c", "%")):
            raise line.error("this starts no Gset, BiqMac, qbsolv, LP or TSPLIB file")
    raise ValueError(f"{path} holds no Gset, BiqMac, qbsolv, LP or TSPLIB problem.")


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
    require_known(values, Options.__annotations__.keys() - {"constraints"}, "The solver")
    if kind == "lp":
        if maximize:
            raise ValueError("--maximize does not apply to an LP file, which has its own aim.")
        return _read_lp(path)
    if kind == "max-cut":
        graph = io.read_gset(path)
        # Without a diagonal, nothing in the file tells a QUBO from a graph.
        if maximize:
            raise ValueError(
                f"{path} has the layout of a Gset graph, but --maximize says that it is a QUBO. "
                "If it is, give it the ending .qubo. A graph's cut is maximised without the flag."
            )
        return graph, optimize.max_cut, f"Read a graph of {graph.shape[0]:,} nodes in Gset format."
    layout, read = ("BiqMac", io.read_biqmac) if kind == "biqmac" else ("qbsolv", io.read_qbsolv)
    matrix = read(path)
    aim = "Maximising it." if maximize else "Minimising it; --maximize turns that round."
    note = f"Read a QUBO of {matrix.shape[0]:,} variables in {layout} format. {aim}"
    return matrix, functools.partial(optimize.solve_qubo, maximize=maximize), note


def _read_lp(path: Path) -> tuple[Any, Any, str]:
    from hebbkit import io

    cqm, is_negated = io.read_lp(path)

    from hebbkit.optimize.dimod import as_problem
    from hebbkit.optimize.solvers import solve
    from hebbkit.tables.wrapper import counted

    (problem, constraints), aim = as_problem(cqm), "Maximising" if is_negated else "Minimising"
    solver = functools.partial(solve, maximize=is_negated, constraints=constraints)
    sizes = counted(len(problem.variables), "variable"), counted(len(constraints), "constraint")
    note = f"Read {' and '.join(sizes)}. {aim}."
    return problem.negated() if is_negated else problem, solver, note


def _as_table(kind: str, solution: Any) -> Any:
    import pandas as pd

    first, state = _FIRST_NUMBER[kind], solution.state
    places = solution.variables if kind == "lp" else range(first, first + len(state))
    if kind in ("qubo", "biqmac", "lp"):
        return pd.DataFrame({"variable": places, "value": state})
    if kind == "tour":
        return pd.DataFrame({"stop": places, "city": state + first})
    return pd.DataFrame({"node": places, "side": state})
