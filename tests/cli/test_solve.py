import gzip
import re
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.test_other_commands import PROBLEMS

GRAPH = PROBLEMS["max-cut"][0]


@pytest.mark.parametrize("kind", PROBLEMS)
def test_the_page_and_the_table_of_a_gzipped_file_number_alike(hebbkit_, kind):
    Path("problem.gz").write_bytes(gzip.compress(PROBLEMS[kind][0].encode()))
    hebbkit_("solve problem.gz -o best.csv --report best.html")
    table, html = pd.read_csv("best.csv"), Path("best.html").read_text()
    if kind == "tour":
        lists = {"from 1": table["city"]}
    else:
        lists = {
            f"Set to {level}": part.iloc[:, 0] for level, part in table.groupby(list(table)[1])
        }
    for label, numbers in lists.items():
        assert re.search(f"{label}: (.*?)\\.<", html)[1] == ", ".join(map(str, numbers))


@pytest.mark.parametrize(
    ("arguments", "text", "name"),
    [
        ("file", "2 2\n1 1 7\n1 2 -5\n", "looks like a QUBO"),
        ("file --maximize", GRAPH, "--maximize says that it is a QUBO"),
        ("file.qubo", GRAPH, "its name says that it is a QUBO"),
        ("file", "1\n2 2\n1 1 7\n1 2 -5\n", "OR-Library"),
        ("file", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 1\n", "Matrix Market"),
        ("file", "c a graph\np edge 2 1\ne 1 2\n", "DIMACS"),
        ("file", "# vartype=SPIN\n0 1 -1.5\n", "without the line of counts"),
    ],
)
def test_a_look_alike_is_refused_by_name(hebbkit_, arguments, text, name):
    Path(arguments.split()[0]).write_text(text)
    assert name in hebbkit_(f"solve {arguments}", 2).err
