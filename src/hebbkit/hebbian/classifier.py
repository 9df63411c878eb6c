"""The Hebb net: one pass that adds each input, times its target, to the weights."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._base import alphabet, large, params
from hebbkit._base.batch import Rows, merge
from hebbkit._data.checks import check_rows, check_same_length
from hebbkit._core.rowwise import rowwise
from hebbkit._schema.record import Tensor
from hebbkit._core.supervised import Classifier
from hebbkit._base.targets import (
    CLASSIFIER_STATE,
    check_sample_weight,
    encode_labels,
    is_lone_class_on,
    require_y,
)
from hebbkit._core.traits import Traits
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.jit import lean_kernel
from hebbkit._engine.threads import map_blocks
from hebbkit._data import Block, Blocks

# Values converted to floats at a time: they stay in the cache.
_BLOCK_VALUES = 1 << 18
# Added to each count, so that one input which a class never showed cannot rule the class out.
_SMOOTHING = 0.1
# The log-prior of a class without rows. It is finite so that differences stay defined.
_NEVER = -1e30
_SUMS = ("weights_", "bias_", "input_sum_", "total_weight_")


class HebbClassifier(Classifier):
    r"""The Hebb net (Hebb, 1949; Fausett, 1994). Weights start at zero, and each row adds

    .. math:: \Delta w = x \, y, \qquad \Delta b = y

    where inputs x and targets y are made -1 or +1. Two classes share one unit, more have one
    each, and a two-valued matrix y has one for each column. A NaN input is unknown: it adds 0.

    Parameters
    ----------
    threshold : float, optional
        Turns numbers into bits: on above it. Without it X must be -1/+1, 0/1 or bool.
    readout : "bayes" or "sum"
        "sum" answers by the net input ``w @ x + b``, in which frequent classes and whatever all
        rows share drown the rest. "bayes" reads from the same sums how often each input was on
        in each class, and answers with the likeliest class if inputs are independent.
    class_weight : None, "balanced" or dict
        Multiplies ``sample_weight``.
    n_jobs : int, optional
        Threads for prediction.

    Attributes
    ----------
    weights_, bias_ : the sums of the rule, of shapes (units, features) and (units,).
    input_sum_, total_weight_ : the same sums for a target that is always +1.

    Examples
    --------
    >>> net = HebbClassifier().fit([[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, -1])
    >>> net.weights_, net.bias_
    (array([[2., 2.]]), array([-2.]))
    >>> net.predict([[1, 1], [1, -1]])
    array([ 1, -1])
    """

    _traits = Traits(takes_bits=True, learns_in_epochs=False)
    _params = {"readout": params.one_of("bayes", "sum")}
    _state = {
        **CLASSIFIER_STATE,
        "weights_": Tensor("float64", "units features", in_place=True),
        "bias_": Tensor("float64", "units", in_place=True),
        "input_sum_": Tensor("float64", "features", in_place=True),
        "total_weight_": params.number(0),
        "alphabet_": alphabet.TWO_VALUED,
        "n_outputs_": params.integer(1),
    }

    classes_: Array
    weights_: Array
    bias_: Array
    input_sum_: Array
    total_weight_: float
    alphabet_: str
    n_outputs_: int

    def __init__(
        self,
        *,
        threshold: float | None = None,
        readout: str = "bayes",
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.threshold = threshold
        self.readout = readout
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @rowwise
    def decision_function(self, X: ArrayLike) -> Array:
        """Return each unit's score: a log-probability or log-odds, or with "sum" its net input."""
        scores = self._answer(X, lambda scores: scores)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return a label for each row, or for each row and output. Ties go to the first class."""
        labels = self._answer(X, self._labels)
        return labels[:, 0] if labels.shape[1] == 1 else labels

    def _labels(self, scores: Array) -> Array:
        if len(self.classes_) > 2:
            return self.classes_[scores.argmax(axis=1, keepdims=True)]
        return self.classes_[(scores > 0) * (len(self.classes_) - 1)]

    def _answer(self, X: Any, read: Callable[[Array], Array]) -> Array:
        self._require_fitted()
        self._check_params()
        bits = alphabet.binarise(check_rows(self, X), self.threshold)
        symbols = alphabet.for_cues(self.alphabet_ if self.threshold is None else "binary", bits)

        def answer(at: slice) -> Array:
            return read(self._score_block(alphabet.to_spins(bits[at], symbols, "X", at.start)))

        return np.concatenate(map_blocks(answer, len(bits), self._block_rows(), self.n_jobs))

    def _score_block(self, spins: Array) -> Array:
        inputs = spins.astype(np.float64)
        if self.readout == "sum":
            return inputs @ self.weights_.T + self.bias_
        slopes, levels, priors = self._ready_bayes
        scores = inputs @ slopes.T + (priors + levels.sum(axis=1))
        if not spins.all():
            scores -= (spins == 0) @ levels.T
        return scores

    def _block_rows(self) -> int:
        return max(1, _BLOCK_VALUES // max(self.weights_.shape))

    def _count_units(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else self.n_outputs_

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        bits = alphabet.binarise(check_rows(self, X, reset=reset), self.threshold)
        self.alphabet_ = alphabet.require_two_valued(bits, "ones" if reset else self.alphabet_)
        codes = self._encode_targets(bits, y, reset, options.get("classes"))
        weights = check_sample_weight(bits, options["sample_weight"])
        return Rows(self._spins(bits), codes, weights, notes={})

    def _spins(self, bits: Array) -> Array:
        if bits.size <= _BLOCK_VALUES:
            return alphabet.to_spins(bits, self.alphabet_)
        spins = np.empty(bits.shape, np.int8)

        def fill(at: slice) -> None:
            spins[at] = alphabet.to_spins(bits[at], self.alphabet_)

        map_blocks(fill, len(bits), _BLOCK_VALUES // bits.shape[1] + 1, self.n_jobs)
        return spins

    def _encode_targets(self, X: Array, y: Any, reset: bool, classes: Any) -> Array:
        """Return the place in ``classes_`` of each row's label, with a column for each output."""
        require_y(self, y)
        table = np.asarray(y)
        width = table.shape[1] if table.ndim == 2 else 1
        if reset:
            self.n_outputs_ = width
        if width != self.n_outputs_:
            raise ValueError(f"y has {width} columns, but {self.n_outputs_} are expected.")
        if width == 1:
            return encode_labels(self, X, y, reset=reset, classes=classes)[:, None]
        check_same_length(X, table, "y")
        codes = encode_labels(self, table.ravel(), table.ravel(), reset=reset, classes=classes)
        if len(self.classes_) > 2:
            raise ValueError(
                f"A y with several columns must hold two values, such as 0 and 1, and this has "
                f"{len(self.classes_)}. Give each column with more classes a net of its own."
            )
        return codes.reshape(table.shape)

    def _initialise(self, batch: Rows) -> None:
        self.weights_ = np.zeros((self._count_units(), self.n_features_in_))
        self.bias_ = np.zeros(len(self.weights_))
        self.input_sum_, self.total_weight_ = np.zeros(self.n_features_in_), 0.0

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        rows, n_classes = batch.take(slice(start, stop)), len(self.classes_)
        shares = read_only(np.ones(0)) if rows.sample_weight is None else rows.sample_weight
        sums = np.zeros((len(self.bias_) + 1, self.n_features_in_ + 1))
        codes = read_only(rows.y + 1) if is_lone_class_on(self.classes_) else rows.y
        _sum_rows(rows.X, codes, n_classes, shares, sums)
        # The rows that a unit is off for are all the others, and they count negatively.
        changes = 2 * sums[:-1] - sums[-1]
        self.weights_ += changes[:, :-1]
        self.bias_ += changes[:, -1]
        self.input_sum_ += sums[-1, :-1]
        self.total_weight_ += float(sums[-1, -1])
        is_on = codes[-1] == (np.arange(n_classes) if n_classes > 2 else 1)
        batch.notes.update(input=rows.X[-1], target=2 * is_on.view(np.int8) - 1)

    def _reads_in_place(self, X: Any) -> bool:
        return False

    def _learn_blocks(
        self, blocks: Blocks, *, is_fresh: bool, partial: bool, **options: Any
    ) -> None:
        first = blocks.take(np.arange(1))._replace(sample_weight=None)
        batch = self._start_on(first, is_fresh=is_fresh, **options)
        if is_fresh:
            self._initialise(batch)
        self.alphabet_ = large.alphabet_of(blocks, self.alphabet_, self.threshold)
        sums = blocks.fold(functools.partial(_sum_block, large.Frozen(self)), merge)
        for name, total in zip(_SUMS, sums, strict=True):
            setattr(self, name, getattr(self, name) + total)
        self.n_steps_ += blocks.n_rows

    def _prepare(self) -> None:
        on = self._log_likelihood(self.weights_, self.bias_)
        if len(self.classes_) <= 2:
            off = self._log_likelihood(-self.weights_, -self.bias_)
            on = [ours - theirs for ours, theirs in zip(on, off, strict=True)]
        self._ready_bayes = on

    def _log_likelihood(self, weights: Array, bias: Array) -> list[Array]:
        """Return, for the rows whose target was +1, log P = prior + sum(level + slope * x)."""
        # Adding the sums of an always-on unit cancels the rows whose target was -1.
        counts = np.maximum(self.total_weight_ + bias, 0)[:, None] / 2
        sums = np.clip((self.input_sum_ + weights) / 2, -counts, counts)
        # Sample weights that are fractions of 1 must not be drowned by the smoothing.
        smoothing = _SMOOTHING * (min(1.0, self.total_weight_ / max(self.n_steps_, 1) * 100) or 1)
        log_on, log_off = (
            np.log(((counts + sign * sums) / 2 + smoothing) / (counts + 2 * smoothing))
            for sign in (1, -1)
        )
        priors = np.log(counts, out=np.full_like(counts, _NEVER), where=counts > 0)
        return [(log_on - log_off) / 2, (log_on + log_off) / 2, priors[:, 0]]

    def _check_consistency(self) -> None:
        n_classes = len(self.classes_)
        is_mixed = n_classes > 2 and self.n_outputs_ > 1
        if not n_classes or is_mixed or len(self.weights_) != self._count_units():
            raise ValueError("weights_ does not have the units that classes_ and n_outputs_ need.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_label = True
        # One bit of each feature cannot separate scikit-learn's real-valued blobs.
        tags.classifier_tags.poor_score = True
        return tags


@lean_kernel
def _sum_rows(spins: Array, codes: Array, n_classes: int, shares: Array, sums: Array) -> None:
    """Add each row, with a 1 at its end, to the units that it turns on and to the last sum."""
    n_outputs, width = codes.shape[1], spins.shape[1]
    for row in range(len(spins)):
        share = shares[row] if shares.size else 1.0
        for output in range(n_outputs + 1):
            unit = len(sums) - 1
            if output < n_outputs:
                unit = codes[row, output] if n_classes > 2 else output
                if n_classes <= 2 and not codes[row, output]:
                    continue
            for j in range(width):
                sums[unit, j] += share * spins[row, j]
            sums[unit, width] += share


def _sum_block(checker: large.Frozen, block: Block) -> tuple[Any, ...]:
    net, batch = checker.thaw(), checker.check(block)
    net._initialise(batch)
    net._advance(batch, 0, batch.n_rows)
    return tuple(getattr(net, name) for name in _SUMS)
