import io
import json
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from hebbkit.cli import run


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=_refuse)

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def hebbkit_(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        outcome = Outcome(run(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return command


@pytest.fixture
def birds(tmp_path, rng):
    """The table in birds.csv."""
    kind = np.repeat([0, 1, 2], 30)
    frame = pd.DataFrame(
        {
            "species": np.array(["auk", "gull", "tern"])[kind],
            "number": np.arange(90),
            "mass": rng.normal(3000 + 1000 * kind, 100).round(),
            "bill": rng.normal(0.04 + 0.01 * kind, 0.001).round(5),
            "nest": np.array(["01", "1", "B"])[kind],
        }
    )
    frame.loc[[3, 40], "mass"] = np.nan
    frame.to_csv(tmp_path / "birds.csv", index=False)
    return frame
