"""The Boltzmann machine, which has no maintained peer."""

import numpy as np
import pandas as pd

from benchmarks.harness import benchmark, figure, race
from hebbkit import BoltzmannMachine


def _count_solved(size, n_hidden, n_seeds):
    X, group = np.tile(np.eye(size), 2), np.repeat([0, 1, 2], [size, size, n_hidden])
    is_hidden = group == 2
    mask = (is_hidden[:, None] != is_hidden) | ((group[:, None] == group) & ~is_hidden)
    machines = (BoltzmannMachine(n_hidden, mask=mask, random_state=seed) for seed in range(n_seeds))
    return sum(len(np.unique(m.fit_transform(X) > 0, axis=0)) == size for m in machines)


@benchmark
def encoders(data):
    """seeds that give each pattern its own hidden code, default settings"""
    yield figure("4-2-4, of 100", _count_solved(4, 2, 100), least=95)
    yield figure("8-3-8, of 20", _count_solved(8, 3, 20))


@benchmark
def house_votes(data):
    """party, 16 votes and 16 abstentions, 8 hidden units; odd rows are held out"""
    table = pd.read_csv(data.path("tabular/house-votes-84.data"))
    X = np.hstack([table.isin(["y", "democrat"]), table.iloc[:, 1:] == "?"]).astype(float)
    train, test = X[::2], X[1::2]
    (timing,) = race(lambda: BoltzmannMachine(random_state=0).fit(train), rounds=2)
    on = (train.sum(axis=0) + 1) / (len(train) + 2)
    yield figure("seconds to fit", timing.seconds, ".2f")
    yield figure("log-likelihood", timing.answer.score(test))
    yield figure("that of independent columns", np.log(np.where(test, on, 1 - on)).sum(1).mean())
    yield figure("standard error of ln Z", timing.answer.log_partition().error, ".3f")
    parties = timing.answer.complete(np.where(np.arange(33) == 0, np.nan, test))[:, 0]
    yield figure("parties completed correctly", (parties == test[:, 0]).mean(), ".1%")
