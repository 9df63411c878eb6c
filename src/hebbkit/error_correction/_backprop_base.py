"""The training that the backpropagation classifier and regressor share."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from hebbkit._schema import params
from hebbkit._data.rows import Rows
from hebbkit._base.blockwise import answer_floats, as_floats_or_bytes, float_dtype
from hebbkit._core.exposed import fitted_property
from hebbkit._data.checks import check_rows
from hebbkit._base.learner import Learner
from hebbkit._core.model import DivergenceError
from hebbkit._schema.record import Tensor
from hebbkit._core.traits import Traits
from hebbkit._engine.arrays import Array, aligned_zeros, read_only, require_memory
from hebbkit._engine.threads import block_rows
from hebbkit.error_correction import _layers, _network, _optimizers, _trials
from hebbkit.error_correction._penalty import can_judge
from hebbkit.error_correction._stream_scale import EVIDENCE_SIZE, follow_columns, no_evidence
from hebbkit.error_correction._validation import Validation
from hebbkit.schedules import Schedule

_ACTIVATION = params.one_of("logistic", "tanh", "relu")
_SIZE = params.integer(1)
_HIDDEN = _SIZE | params.Allowed(
    "a tuple of them",
    lambda sizes: isinstance(sizes, tuple | list) and all(map(_SIZE.accepts, sizes)),
)
_AUTO_STEPS, _LEAST_AUTO_STEPS = 10_000, 4000
_LEAST_AUTO_EPOCHS, _MOST_AUTO_EPOCHS, _TINY_DATA_EPOCHS = 5, 200, 1000
# The decay times the number of rows: for a table to learn by heart, and for a short fit.
_SLIGHT_PRECISION, _UNTRIED_PRECISION = 0.03, 1.0
# So few epochs cannot overfit by much, and trials would take longer than they do.
_MOST_UNTRIED_EPOCHS = 15
# The automatic decay grows from zero over this share of a fit, while the units find their features.
_RAMP = 0.25
# An epoch's loss that is this many times that of the untrained network has run away.
_RUNAWAY = 1e3
# At this many times the automatic rate, a constant answer is the rate's doing and not the data's.
_TOO_FAST = 3


class Backprop(Learner):
    """A layered network, of which a step is one mini-batch."""

    _traits = Traits(weights="layers")
    _params: ClassVar[Any] = {
        "hidden": _HIDDEN,
        "activation": _ACTIVATION,
        "optimizer": params.one_of(*_optimizers.MOMENTS),
        "momentum": params.number(0, below=1),
        "batch_size": params.one_of("auto", "full") | _SIZE,
        "weight_decay": params.AUTO | params.number(0),
        "dropout": params.number(0, below=1),
        "early_stopping": params.FLAG,
        "validation_fraction": params.number(above=0, below=1),
        "patience": _SIZE,
        "standardize": params.AUTO | params.FLAG,
        "init": params.one_of("random") | params.instance("(weights, bias) pairs", list, tuple),
    }
    _state: ClassVar[Any] = {
        "layer_sizes_": Tensor("int64", "layers"),
        "parameters_": Tensor("float", "parameters", in_place=True),
        "moments_": Tensor("float", "moments parameters", in_place=True),
        "activation_": _ACTIVATION,
        "input_offset_": Tensor("float", "features"),
        "input_scale_": Tensor("float", "features"),
        # None without standardising.
        "scale_evidence_": Tensor("float64", f"{EVIDENCE_SIZE} features", optional=True),
        "batch_size_": _SIZE,
        "mean_weight_": params.number(above=0),
        "auto_decay_": params.number(0),
    }
    # An instance has its own only while fit runs.
    _validation: Validation | None = None

    hidden: Any
    activation: str
    optimizer: str
    momentum: float
    batch_size: int | str
    weight_decay: float | str
    dropout: float
    early_stopping: bool
    validation_fraction: float
    patience: int
    standardize: bool | str
    init: Any

    @property
    def _history_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("error", "validation_error") if self._validation else ("error",)

    def _count_outputs(self) -> int:
        raise NotImplementedError

    def _output_units(self) -> tuple[str, bool]:
        """Return the kind of the output units, and whether their loss is the squared error."""
        raise NotImplementedError

    def _start_outputs(self, batch: Rows) -> None:
        """Initialise the state that belongs to the output layer."""
        raise NotImplementedError

    def _constant_outputs(self, batch: Rows) -> Array:
        """Say which outputs are already right with no weights at all."""
        return np.zeros(self._count_outputs(), bool)

    def _target_units(self) -> tuple[Array, Array]:
        """Return the offset and the scale that turn outputs into the user's units."""
        return np.zeros(self._count_outputs()), np.ones(self._count_outputs())

    @fitted_property
    def weights_(self) -> list[Array]:
        """Each layer's weights, of shape (units, inputs), for the data as it is."""
        return [weights for weights, _ in self._raw_layers()]

    @fitted_property
    def bias_(self) -> list[Array]:
        """Each layer's biases, for the data as it is."""
        return [bias for _, bias in self._raw_layers()]

    def _raw_layers(self) -> list[tuple[Array, Array]]:
        layers = _layers.split(self.parameters_.copy(), self.layer_sizes_)
        (first, first_bias), (last, last_bias) = layers[0], layers[-1]
        offset, scale = self._target_units()
        first /= self.input_scale_
        first_bias -= first @ self.input_offset_
        last *= scale[:, None]
        last_bias[:] = last_bias * scale + offset
        return layers

    def _adopt_raw_layers(self, layers: list[tuple[Array, Array]]) -> None:
        (first, first_bias), (last, last_bias) = layers[0], layers[-1]
        offset, scale = self._target_units()
        last_bias[:] = (last_bias - offset) / scale
        last /= scale[:, None]
        first_bias += first @ self.input_offset_
        first *= self.input_scale_

    def _sizes_asked_for(self) -> list[int]:
        return [self.n_features_in_, *map(int, np.ravel(self.hidden)), self._count_outputs()]

    def _standardizes(self) -> bool:
        return isinstance(self.init, str) if self.standardize == "auto" else bool(self.standardize)

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        unused: dict[str, str] = {}
        if partial:
            unused["early_stopping"] = "fit, which has all rows to hold some out from"
        if self.optimizer == "sgd" and self.momentum:
            unused["momentum"] = "optimizer='momentum' or 'adam'"
        if not np.size(self.hidden):
            unused |= dict.fromkeys(("activation", "dropout"), "a hidden layer")
        return unused

    def _training_rows(self, X: Any, *, reset: bool) -> Array:
        if not reset:
            self._require_unchanged("activation")
            if self._sizes_asked_for() != self.layer_sizes_.tolist():
                raise ValueError("hidden changed since training began. Call fit again.")
            if _optimizers.MOMENTS[self.optimizer] != len(self.moments_):
                raise ValueError("optimizer changed since training began. Call fit again.")
        dtype = None if reset else self.parameters_.dtype
        return as_floats_or_bytes(check_rows(self, X, reset=reset), dtype)

    def _initialise(self, batch: Rows) -> None:
        sizes, dtype = self._sizes_asked_for(), float_dtype(batch.X)
        count = _layers.count_parameters(sizes)
        n_numbers = 8 * count + 3 * len(sizes) * max(sizes) * _network.CHUNK
        require_memory(n_numbers * dtype.itemsize, f"A network with hidden={self.hidden}")
        self.layer_sizes_, self.activation_ = np.array(sizes, np.int64), self.activation
        self.parameters_ = np.zeros(count, dtype)
        self.moments_ = np.zeros((_optimizers.MOMENTS[self.optimizer], count), dtype)
        self.batch_size_, self.auto_decay_ = min(max(batch.n_rows // 32, 32), 200), 0.0
        self.mean_weight_ = batch.mean_weight()
        if not self.mean_weight_ > 0:
            raise ValueError("Every training row has weight zero, so there is nothing to learn.")
        offset, scale = np.zeros(sizes[0]), np.ones(sizes[0])
        is_constant = np.zeros(sizes[0], bool)
        if self._standardizes():
            columns = self._measure(batch)
            # Dark pixels stay zero, which the network's products can skip.
            offset, scale, is_constant = columns.offset, columns.scale, columns.is_constant
            scale = np.maximum(scale, np.finfo(dtype).tiny)
        self.input_offset_, self.input_scale_ = offset.astype(dtype), scale.astype(dtype)
        self.scale_evidence_ = no_evidence(sizes[0]) if self._standardizes() else None
        self._start_outputs(batch)
        if isinstance(self.init, str):
            self._ready_silent = is_constant, self._constant_outputs(batch)
            self.parameters_ = self._random_start(0)
        else:
            layers = _layers.split(self.parameters_, self.layer_sizes_)
            _layers.copy_start(layers, self.init)
            self._adopt_raw_layers(layers)
        if not batch.is_stream:
            self._run_trials(batch)

    def _random_start(self, attempt: int) -> Array:
        parameters = np.zeros_like(self.parameters_)
        layers = _layers.split(parameters, self.layer_sizes_)
        _layers.draw_start(layers, self.activation, self.seed_, attempt)
        # No gradient would ever correct these, and new rows may differ there.
        constant_inputs, constant_outputs = self._ready_silent
        layers[0][0][:, constant_inputs] = 0
        layers[-1][0][constant_outputs] = 0
        return parameters

    def _run_trials(self, batch: Rows) -> None:
        if self.n_epochs == "auto" and isinstance(self.init, str):
            self.parameters_ = _trials.choose_start(self, batch)
        if self.weight_decay != "auto" or not self._standardizes():
            return
        if self.early_stopping or not can_judge(batch, self._count_outputs()):
            self.auto_decay_ = _SLIGHT_PRECISION / max(batch.n_rows, 100)
        elif self.n_epochs != "auto" and int(self.n_epochs) <= _MOST_UNTRIED_EPOCHS:
            self.auto_decay_ = _UNTRIED_PRECISION / batch.n_rows
        else:
            self.auto_decay_ = _trials.choose_precision(self, batch) / batch.n_rows

    def _count_warmup_rows(self) -> int:
        return 256 if self._standardizes() else 0

    def _stream_horizon(self) -> int:
        return 2 * _AUTO_STEPS

    def _visits_rows(self) -> bool:
        return self.batch_size != "full"

    def _rows_per_step(self, batch: Rows) -> int:
        if self.batch_size == "full":
            return batch.n_rows
        size = self.batch_size_ if self.batch_size == "auto" else int(self.batch_size)
        return min(size, batch.n_rows)

    def _count_steps(self, batch: Rows) -> int:
        return -(-batch.n_rows // self._rows_per_step(batch))

    def _step_work(self, batch: Rows) -> float:
        return (self._rows_per_step(batch) + 8) * (self.parameters_.size + 256)

    def _auto_epochs(self, batch: Rows) -> int:
        steps = self._count_steps(batch)
        wanted = _AUTO_STEPS * max(1, self.batch_size_ // (2 * self._rows_per_step(batch)))
        epochs = min(max(wanted // steps, _LEAST_AUTO_EPOCHS), _MOST_AUTO_EPOCHS)
        return max(epochs, min(_LEAST_AUTO_STEPS // steps, _TINY_DATA_EPOCHS))

    def _auto_rate(self) -> Schedule:
        fan_in, depth = int(self.layer_sizes_[:-1].max()), len(self.layer_sizes_) - 2
        return _optimizers.auto_rate(self.optimizer, fan_in, depth, float(self.momentum))

    def _step_rates(self, batch: Rows, start: int, stop: int) -> Array:
        rates, size = self._rates(stop - start), self._rows_per_step(batch)
        if self.learning_rate == "auto":
            # Fewer rows give a noisier gradient, and so a shorter step.
            n_rows = np.minimum(size, batch.n_rows - size * np.arange(start, stop))
            rates = rates * np.sqrt(np.minimum(n_rows / self.batch_size_, 1))
        if self.optimizer == "adam":
            return _optimizers.unbiased(rates, self.n_steps_, float(self.momentum))
        return rates

    def _for_kernels(self) -> _network.Network:
        output, is_squared = self._output_units()
        return _network.Network(
            self.parameters_,
            read_only(self.layer_sizes_),
            read_only(self.input_offset_),
            read_only(1 / self.input_scale_),
            _network.UNITS[self.activation_],
            _network.UNITS[output],
            is_squared,
            1e-15 if self.parameters_.dtype == np.float32 else 1e-100,
        )

    def _teacher(self) -> "functools.partial[_network.Lesson]":
        settings = self._target_units(), float(self.mean_weight_), float(self.dropout), self.seed_
        return functools.partial(_lesson, *settings)

    def _total(self, batch: Rows, step: int | None) -> tuple[Any, ...]:
        sums = functools.partial(
            _layers.loss_and_gradient, self._for_kernels(), self._teacher(), step
        )
        return batch.total(sums, self._block_rows(), self.n_jobs)

    def _block_rows(self) -> int:
        return block_rows(self.parameters_.size / 4, least=_network.CHUNK)

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        network, rates = self._for_kernels(), self._step_rates(batch, start, stop)
        is_auto, momentum = self.learning_rate == "auto", float(self.momentum)
        rule = _optimizers.make_rule(
            self.optimizer, self.moments_, momentum, self._decay(batch), is_auto=is_auto
        )
        if self.batch_size == "full":
            batch.tally[0], gradient = self._total(batch, self.n_steps_)
            _network.update(network, gradient, float(batch.n_rows), rule, rates[0])
            batch.notes["loss"] = batch.tally[0] / batch.n_rows
        else:
            size = self._rows_per_step(batch)
            rows, plan = batch.order[start * size : stop * size], (self.n_steps_, size, rates)
            work, gradient = (
                _network.workspace(network, size),
                aligned_zeros(self.parameters_.shape, self.parameters_.dtype),
            )
            lesson = self._teacher()(batch)
            loss = _network.descend(network, lesson, rows, plan, rule, work, gradient, batch.tally)
            batch.notes.update(
                self._describe_row(batch, rows[-1], work[0]) if size == 1 else {"loss": loss}
            )

    def _decay(self, batch: Rows) -> float:
        if self.weight_decay != "auto":
            return float(self.weight_decay)
        return self.auto_decay_ * (
            1.0 if batch.is_stream or self.early_stopping else self._ready_ramp
        )

    def _start_epoch(self, batch: Rows) -> None:
        n_epochs = self.horizon_ / self._count_steps(batch)
        self._ready_ramp = min(1.0, (len(self.history_) + 1) / (_RAMP * n_epochs)) ** 2

    def _describe_row(self, batch: Rows, row: int, values: Array) -> dict[str, Any]:
        (offset, scale), count = self._target_units(), self._count_outputs()
        output, target = values[-1, :count] * scale + offset, batch.y[row]
        if batch.y.ndim == 1:
            target = 1.0 * (target == np.arange(count) + (count == 1))
        notes = {"input": batch.X[row], "target": target, "output": output}
        hidden = [values[layer, :size] for layer, size in enumerate(self.layer_sizes_[:-1])][1:]
        return notes | {"error": target - output, "hidden": hidden}

    def _validate(self, validation: Validation) -> float:
        """Return the held-out error. At the end of the fit, go back to the best network."""
        error = float(self._total(validation.batch, None)[0]) / validation.batch.n_rows
        validation.record(error, self.parameters_, self.moments_)
        if validation.best and (self.n_steps_ >= self.horizon_ or self._has_converged()):
            self.parameters_, self.moments_ = validation.best
        return error

    def _has_converged(self) -> bool:
        return self._validation is not None and self._validation.epochs_since_best >= self.patience

    def _end_epoch(self, batch: Rows) -> tuple[float, ...]:
        error = float(batch.tally[0]) / batch.n_rows
        if not error < _RUNAWAY * self._ready_untrained_loss:
            raise DivergenceError(
                f"Training diverged: the loss went from {self._ready_untrained_loss:.3g} to "
                f"{error:.3g}. {self._explain_divergence()}"
            )
        return (error, self._validate(self._validation)) if self._validation else (error,)

    def _run_epochs(self, batch: Rows, n_epochs: int) -> None:
        sample = batch.sample(256, self.seed_)
        self._ready_untrained_loss = max(self._total(sample, None)[0] / sample.n_rows, 1.0)
        super()._run_epochs(batch, n_epochs)
        if self.learning_rate != "auto" and len(self.layer_sizes_) > 2:
            self._refuse_collapse(sample)

    def _refuse_collapse(self, sample: Rows) -> None:
        """Raise if steps that were too long have left a network that ignores its input."""
        first_rate = self.learning_rate
        if callable(first_rate):
            first_rate = first_rate.start if isinstance(first_rate, Schedule) else first_rate(0)
        if float(first_rate) < _TOO_FAST * self._auto_rate().start or not self._standardizes():
            return
        outputs = _layers.outputs(self._for_kernels(), sample.X)
        parts = (outputs, sample.X, sample.y)
        if [np.ptp(part, axis=0).any() for part in parts] == [False, True, True]:
            raise DivergenceError(
                "Training collapsed: the hidden units are dead or saturated, and all rows get the "
                f"same answer. {self._explain_divergence()}"
            )

    def _train(self, batch: Rows, *, is_fresh: bool, partial: bool) -> None:
        if self.early_stopping and not partial:
            count = max(1, round(self.validation_fraction * batch.n_rows))
            if count >= batch.n_rows:
                raise ValueError(f"early_stopping leaves none of {batch.n_rows} samples to train.")
            batch, held_out = batch.split(count, self.seed_)
            self._validation = Validation(held_out)
        if not is_fresh and self.scale_evidence_ is not None:
            self._follow_columns(self._tame(batch), self.scale_evidence_)
        super()._train(batch, is_fresh=is_fresh, partial=partial)
        self.__dict__.pop("_validation", None)

    def _follow_columns(self, batch: Rows, evidence: Array) -> None:
        offset, scale = self.input_offset_, self.input_scale_
        revision, self.scale_evidence_ = follow_columns(
            batch, offset, scale, evidence, has_classes=batch.y.ndim == 1
        )
        if revision is not None:
            self.input_offset_, self.input_scale_, _ = revision
            # The huge gradients of rows that were far out would stall Adam for thousands of steps.
            self.moments_ = np.zeros_like(self.moments_)

    def _prepare(self) -> None:
        self._ready = self._for_kernels()

    def _answer(self, X: Any, read: Callable[[Array], Array]) -> Array:
        """Return what ``read`` makes of the output layer's values."""
        self._require_fitted()
        network, X, weights = self._ready, check_rows(self, X), self.parameters_
        return answer_floats(
            lambda rows: read(_layers.outputs(network, rows)),
            *(X, weights.size // 4, self.n_jobs, weights.dtype),
        )

    def _check_consistency(self) -> None:
        sizes = self.layer_sizes_.tolist()
        ends = self.n_features_in_, self._count_outputs()
        if len(sizes) < 2 or min(sizes) < 1 or (sizes[0], sizes[-1]) != ends:
            raise ValueError("layer_sizes_ does not lead from the features to the outputs.")
        if _layers.count_parameters(sizes) != self.parameters_.size:
            raise ValueError("parameters_ does not have the length that layer_sizes_ needs.")
        floats = self.parameters_, self.moments_, self.input_offset_, self.input_scale_
        if len({array.dtype for array in floats}) > 1:
            raise ValueError("parameters_, moments_ and the input scaling differ in dtype.")
        if len(self.moments_) > 2 or (self.moments_[1:] < 0).any():
            raise ValueError("moments_ is not the state of any optimizer.")
        if (self.input_scale_ <= 0).any() or (self._target_units()[1] <= 0).any():
            raise ValueError("input_scale_ and target_scale_ must be positive.")


def _lesson(
    units: tuple[Array, Array], mean_weight: float, dropout: float, seed: int, block: Rows
) -> _network.Lesson:
    labels, targets = np.zeros(0, np.int64), np.zeros((0, 0))
    labels, targets = (block.y, targets) if block.y.ndim == 1 else (labels, block.y)
    weights = np.zeros(0) if block.sample_weight is None else block.sample_weight
    X, labels, targets, offset, scale, weights = map(
        read_only, (block.X, labels, targets, *units, weights)
    )
    return _network.Lesson(X, labels, targets, offset, scale, weights, mean_weight, dropout, seed)
