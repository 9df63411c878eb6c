"""The loop runs an algorithm's plain functions with no estimator, and its callbacks look on."""

import functools
from typing import Annotated

import numpy as np
import pytest

import hebbkit
from hebbkit._catalog import MODELS, model_class
from hebbkit._data.domain import Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, read_only
from hebbkit._ops import SERIAL
from hebbkit._ops.quantization import ERRORS
from hebbkit._schema.record import Tensor
from hebbkit._train.callbacks import Callback, EarlyStopping
from hebbkit._train.learn import Algorithm, learn
from hebbkit._train.loop import Run
from hebbkit._train.state import Fitted, Progress, State
from hebbkit._train.steps import DivergenceError, Update
from hebbkit.competitive import _codebook, quantizer

X = read_only(np.arange(10.0)[:, None])


class Mean(State):
    value: Annotated[Array, Tensor("float64", "features", in_place=True)]


def follow(state, steps, rate):
    for row in steps.indices:
        state.value += rate * (steps.rows.X[row] - state.value)
        steps.totals.add(rows=1)
    return {"row": row}


def new_run(rows=X, **settings):
    progress = Progress(n_steps=0, seed=0, history=np.zeros(0, [("rows", float)]))
    return Run(Domain(n_features_in=1), progress, Rows(rows), **settings)


def averaging(rate=0.5, batch_size=1, **options):
    def train(state, rows, run):
        update = Update(functools.partial(follow, rate=rate), 1, batch_size, ("rows",))
        if run.is_stream:
            run.stream(state, rows, update, horizon=99, warmup_rows=4)
        else:
            counted = lambda state, totals: {"rows": totals["rows"]}  # noqa: E731
            run.epochs(state, rows, update, auto_epochs=3, summarise=counted, **options)

    return Algorithm(lambda rows, run: Mean(value=rows.X.mean(axis=0)), train)


@pytest.mark.parametrize(("batch_size", "n_steps"), [(1, 30), (4, 9)])
def test_each_epoch_shows_each_row_once(batch_size, n_steps):
    learn(averaging(batch_size=batch_size), None, run := new_run(shuffle=True))
    assert run.progress.history["rows"].tolist() == [10, 10, 10]
    assert run.progress.n_steps == run.progress.horizon == n_steps


def test_a_callback_sets_the_slices_and_may_stop_the_fit():
    class Spy(Callback):
        def __init__(self):
            self.events = []

        def longest_slice(self, training):
            return 4

        def after_slice(self, training, steps, notes):
            self.events.append(notes["row"])

        def should_stop(self, training):
            return training.epoch == 2

        def end(self, training):
            self.events.append("end")

    learn(averaging(), None, new_run(callbacks=[spy := Spy()]))
    assert spy.events == [3, 7, 9, 3, 7, 9, "end"]


def test_early_stopping_ends_on_the_best_state():
    errors, seen = iter([3, 1, 2, 2, 0]), []

    def error(state):
        seen.append(state.value.copy())
        return next(errors)

    algorithm = averaging(rate=0.01, callbacks=[EarlyStopping(error, patience=2)])
    state = learn(algorithm, None, run := new_run(n_epochs=9))
    assert run.progress.history["validation_error"].tolist() == [3, 1, 2, 2]
    assert state.value == seen[1] != seen[-1]


def test_a_stream_starts_afresh_until_it_has_enough_rows():
    run, state, starts = new_run(is_stream=True), None, []
    for row in range(6):
        run = Run(run.domain, run.progress, Rows(X[row : row + 1]), is_stream=True)
        state = learn(averaging(rate=0), state, run)
        starts.append(state.value.item())
    assert starts == [0, 0.5, 1, 1.5, 1.5, 1.5]
    assert (run.progress.n_steps, run.progress.warmup_X) == (6, None)


@pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")
def test_overflow_names_the_field():
    with pytest.raises(DivergenceError, match="value_ overflowed"):
        learn(averaging(rate=1e200), None, new_run())


def test_a_state_is_restored_only_whole():
    run = new_run()
    saved = Fitted(run.domain, run.progress, Mean(value=np.ones(1))).saved()
    assert Fitted.restore(Mean, saved, "Mean").state.value == 1
    for wrong, message in [({"value_": np.ones(2)}, "features is 1"), ({"x_": 1}, "not part")]:
        with pytest.raises(ValueError, match=message):
            Fitted.restore(Mean, saved | wrong, "Mean")


def test_a_models_rule_runs_without_its_estimator():
    start, counts = np.array([[0.0], [1.0]]), np.zeros(2, np.int64)
    state = quantizer.VQState(
        weights=start,
        metric="euclidean",
        mean_weight=1,
        row_length=None,
        wins=counts,
        won_at=counts,
    )
    rule = functools.partial(quantizer.batch_step, seed=0, ops=SERIAL)
    update = Update(rule, batch_size=None, totals=ERRORS)
    new_run().epochs(state, Rows(X), update, auto_epochs=2, summarise=_codebook.mean_errors)
    model = hebbkit.VectorQuantizer(2, init=start, n_epochs=2).fit(X)
    assert state.weights.tolist() == model.weights_.tolist() == [[1], [6]]


@pytest.mark.parametrize("name", MODELS)
def test_no_model_inherits_through_a_diamond(name):
    ours = [cls for cls in model_class(name).__mro__ if cls.__module__.startswith("hebbkit")]
    parents = [parent for cls in ours for parent in cls.__bases__ if parent in ours]
    assert len(parents) == len(set(parents))
