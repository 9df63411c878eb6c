"""Format 1 to 2, for the models that learn. Each goes on by the rule that it started with.

A new field whose default suits old files needs no entry: without a fence, every row counts in full.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.recfunctions import append_fields

Fields = dict[str, Any]


def _scale_evidence(params: Fields, state: Fields) -> None:
    if state.get("scale_evidence_") is not None:
        state["scale_evidence_"] = np.pad(state["scale_evidence_"][None], ((0, 14), (0, 0)))


def _prototypes(params: Fields, state: Fields) -> None:
    state["row_length_"] = None


def _map(params: Fields, state: Fields) -> None:
    # It was the default, under which a learning rate and partial_fit were allowed.
    if params["algorithm"] == "batch":
        params["algorithm"] = "auto"


def _backprop_regressor(params: Fields, state: Fields) -> None:
    state["loss_"] = "squared_error"
    if state["output_"] == "linear" and state["scale_evidence_"] is not None:
        state["target_evidence_"] = np.zeros((15, len(state["target_scale_"])))


def _backprop_classifier(params: Fields, state: Fields) -> None:
    n_classes = len(state["classes_"])
    is_softmax = n_classes > 2 and state["loss_"] == "cross_entropy"
    n_units = 1 if n_classes == 2 else n_classes
    state["output_"] = "softmax" if is_softmax else "logistic"
    state.update(target_offset_=np.zeros(n_units), target_scale_=np.ones(n_units))


def _quantizer(params: Fields, state: Fields) -> None:
    state["won_at_"] = np.full(len(state["weights_"]), state["n_steps_"], np.int64)


def _lvq(params: Fields, state: Fields) -> None:
    points = state["weights_"].astype(np.float64)
    if state["projection_"] is not None:
        points = (points / state["scale_"]) @ state["projection_"].T
    # The rows are gone. They lie further apart than their prototypes, by a share that is unknown.
    state["spread_"] = 4 * float(points.var(axis=0).sum())
    state["confidence_"] = 1.0


def _linear(params: Fields, state: Fields) -> None:
    state["offset_"], state["gain_"] = state.pop("frame_")
    state.update(is_constant_=state.pop("is_flat_"), revised_at_=0)


def _perceptron(params: Fields, state: Fields) -> None:
    history = state["history_"]
    state["history_"] = append_fields(history, "corrections", history["mistakes"], usemask=False)
    state.update(run_lengths_=state.pop("runs_"), n_remembered_=state["n_steps_"])
    kept = state.pop("kept_weights_")
    if state["algorithm_"] != "plain":
        state["pocket_" if state["algorithm_"] == "pocket" else "timed_changes_"] = kept


def _rbm(params: Fields, state: Fields) -> None:
    state["visible_center_"] = state.pop("visible_centre_")
    state["hidden_center_"] = state.pop("hidden_centre_")
    state["scale_"] = state.pop("spread_")


def _boltzmann_machine(params: Fields, state: Fields) -> None:
    state["second_moment_"] = state.pop("power_")


def _hebb_net(params: Fields, state: Fields) -> None:
    state.update(n_rows_=state["n_steps_"], n_classes_=len(state["classes_"]))


#: The steps for each class.
_STEPS = {
    **dict.fromkeys(("SOM", "SOMClassifier", "SOMRegressor"), (_prototypes, _map)),
    **dict.fromkeys(("VectorQuantizer", "NeuralGas"), (_prototypes, _quantizer)),
    **dict.fromkeys(("DeltaClassifier", "DeltaRegressor"), (_scale_evidence, _linear)),
    "GrowingNeuralGas": (_prototypes,),
    "LVQ": (_lvq,),
    "Perceptron": (_scale_evidence, _linear, _perceptron),
    "BackpropClassifier": (_scale_evidence, _backprop_classifier),
    "BackpropRegressor": (_scale_evidence, _backprop_regressor),
    "HebbClassifier": (_hebb_net,),
    "RBM": (_rbm,),
    "BoltzmannMachine": (_boltzmann_machine,),
}


def _in_turn(
    steps: tuple[Callable[[Fields, Fields], None], ...], params: Fields, state: Fields
) -> None:
    for step in steps:
        step(params, state)


MIGRATIONS: dict[str, Any] = {
    name: functools.partial(_in_turn, steps) for name, steps in _STEPS.items()
}
