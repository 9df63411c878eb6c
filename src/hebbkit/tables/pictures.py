"""Any model, together with the coding that lets it take and give pictures."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from hebbkit._schema import params
from hebbkit._schema.record import Tensor
from hebbkit._engine.arrays import Array, require_memory
from hebbkit.tables.notes import Note
from hebbkit.tables.wrapper import WORDS, Wrapper, counted, cuts_for_itself, offers

_WHITE = 255
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SHAPE = params.Allowed(
    "(height, width) or (height, width, 3)",
    lambda shape: (
        isinstance(shape, tuple)
        and len(shape) > 1
        and shape[2:] in ((), (3,))
        and all(map(params.integer(1).accepts, shape))
    ),
)


class PictureModel(Wrapper):
    """A model that takes pictures of one size, in grey or colour, with values from 0 to 255.

    For a two-valued model each channel is cut at the level that best parts its dark pixels from
    its light ones (Otsu, 1979). Other models get values from 0 to 1. In a cue, NaN is unknown.
    A memory of pairs ties each picture to its label, or to itself if there are none.

    Attributes
    ----------
    model_ : the fitted model, which works on one coded row a picture
    shape_ : (height, width), or (height, width, 3)
    levels_ : for each channel, the pixel values that 0 and 1 stand for
    cuts_ : for each channel, the value above which a pixel is on; None if pixels are not cut
    labels_ : what the outputs of a memory of pairs stand for; empty for other models
    notes_ : sentences that say what ``fit`` did to the pictures

    Examples
    --------
    >>> from hebbkit import Hopfield
    >>> stripes = np.array([[[30, 200, 30, 200]] * 2, [[30] * 4, [200] * 4]])
    >>> PictureModel(Hopfield()).fit(stripes).recall([[[0, 255, 0, 255], [0, 255, 0, 0]]])
    array([[[ 30, 200,  30, 200],
            [ 30, 200,  30, 200]]], dtype=uint8)
    """

    _state = {
        "shape_": _SHAPE,
        "levels_": Tensor("float32", "2 channels"),
        "cuts_": Tensor("float32", "channels", optional=True),
        "labels_": WORDS,
    }

    shape_: tuple[int, ...]
    cuts_: Array | None
    labels_: list[str]
    # What the model knows as dark and as light.
    _ready_span = (0, 1)

    def __init__(self, model: Any) -> None:
        self.model = model

    @classmethod
    def around(cls, fitted: Any, shape: tuple[int, ...]) -> "PictureModel":
        """Show pictures to a model that was fitted on their flat rows. Save the model, not this.

        The rows' range is read from the model: its two symbols, or else 0 to 1 or 0 to 255.
        """
        sizes = {math.prod(form): form for form in (shape[:2], (*shape[:2], 3))}
        if fitted.n_features_in_ not in sizes:
            raise ValueError(
                f"The model takes {fitted.n_features_in_:,} values, which pictures {shape[1]} "
                f"wide and {shape[0]} high do not have."
            )
        self = cls(clone(fitted))
        self.model_, self.shape_, self.labels_ = fitted, sizes[fitted.n_features_in_], []
        self.n_steps_, self.notes_, self.cuts_ = fitted.n_steps_, [], None
        self.levels_ = np.array([[0], [_WHITE]], np.float32)
        if cuts_for_itself(fitted):
            return self
        if (alphabet := _alphabet(fitted)) in ("bipolar", "binary", "ones"):
            self.cuts_ = self.levels_.mean(axis=0)
            self._ready_span = (-1 if alphabet == "bipolar" else 0, 1)
        elif (rows := _rows_in_input_units(fitted)) is None:
            raise ValueError(
                f"This {type(fitted).__name__} does not say how its pixels were scaled. Fit it "
                "inside a PictureModel."
            )
        elif np.nanmax(rows) > 1.5:
            self._ready_span = (0, _WHITE)
        return self

    def prepare(self, X: Any, y: Any = None) -> tuple[Array, Any]:
        """Learn the coding only, and return the rows and targets that ``model_`` is to fit."""
        self._check_params()
        self._reset()
        pixels = _as_pictures(X)
        if np.isnan(pixels).any():
            raise ValueError("Pictures to learn from cannot have unknown pixels.")
        self.model_, self.shape_, self.labels_ = clone(self.model), pixels.shape[1:], []
        self.n_features_in_ = math.prod(self.shape_)
        self._learn_levels(pixels.reshape(-1, math.prod(self.shape_[2:])).T)
        rows = self._code(pixels)
        if self.cuts_ is not None and (n_lost := _count_distinct(pixels) - _count_distinct(rows)):
            text = (
                f"That made {counted(n_lost, 'picture')} the same as another. "
                "A modern Hopfield network keeps every shade."
            )
            self.notes_.append(Note(text, "merged", value=n_lost))
        if is_classifier(self.model) or is_regressor(self.model):
            return rows, y
        if not get_tags(self.model).target_tags.required:
            return rows, None
        if y is None:
            return rows, rows
        labels, codes = np.unique(np.asarray(y, str), return_inverse=True)
        self.labels_ = labels.tolist()
        return rows, np.eye(len(labels), dtype=np.float32)[codes]

    def _learn_levels(self, channels: Array) -> None:
        counts = [np.bincount(channel.astype(np.uint8), minlength=256) for channel in channels]
        self.levels_ = np.array([[0] * len(counts), [_WHITE] * len(counts)], np.float32)
        self.cuts_ = None
        is_two_tone = max(map(np.count_nonzero, counts)) <= 2
        traits = self.model._traits
        if cuts_for_itself(self.model):
            self.notes_ = [Note("Took the pixels as they are, from 0 to 255.", "pixels")]
        elif traits.takes_bits or (is_two_tone and traits.answer == "recall"):
            self.levels_ = np.array(list(map(_dark_and_light, counts)), np.float32).T
            self.cuts_ = self.levels_.mean(axis=0)
            cuts = ", ".join(f"{cut:.0f}" for cut in self.cuts_)
            self.notes_ = [Note(f"Cut the pixels into dark and light, at {cuts} of 255.", "pixels")]
        else:
            self.notes_ = [Note("Scaled the pixels from 0 to 1.", "pixels")]

    def encode(self, X: Any) -> Array:
        """Return one coded row for each picture."""
        return self._code(self.conform(X))

    def conform(self, X: Any) -> Array:
        """Return pictures of the fitted size in grey or colour, as the fitted ones were."""
        self._require_prepared()
        pixels = _as_pictures(X)
        if pixels.shape[1:3] != self.shape_[:2]:
            raise ValueError(
                f"The model takes pictures {self.shape_[1]} wide and {self.shape_[0]} high, "
                f"not {pixels.shape[2]} wide and {pixels.shape[1]} high."
            )
        if pixels.ndim - 1 < len(self.shape_):
            pixels = np.repeat(pixels[..., None], 3, axis=3)
        elif pixels.ndim - 1 > len(self.shape_):
            pixels = pixels @ _LUMA
        return pixels

    def _code(self, pixels: Array) -> Array:
        if cuts_for_itself(self.model):
            return pixels.reshape(len(pixels), -1)
        if self.cuts_ is None:
            shares = pixels / _WHITE
        else:
            shares = np.where(np.isnan(pixels), pixels, pixels > self.cuts_)
        low, high = self._ready_span
        return (low + shares * (high - low)).reshape(len(pixels), -1)

    def decode(self, rows: Any) -> Array:
        """Return coded rows, such as prototypes, as uint8 pictures."""
        self._require_fitted()
        low, high = self._ready_span
        shares = (np.asarray(rows, np.float32) - low) / (high - low)
        shares = np.clip(shares, 0, 1).reshape(-1, *self.shape_)
        dark, light = self.levels_
        return np.rint(dark + shares * (light - dark)).astype(np.uint8)

    @offers("recall", "complete")
    def recall(self, X: Any) -> Array:
        """Return the recalled pictures, or their labels from a memory of pairs that has those."""
        recalled = self._recall_rows(self.encode(X))
        if self.labels_:
            return np.array(self.labels_)[recalled.argmax(axis=1)]
        return self.decode(recalled)

    @offers("score")
    def score(self, X: Any, y: Any = None) -> float:
        """Return the model's own score."""
        return float(self._call("score", X, y))

    def _check_consistency(self) -> None:
        self.model_._require_fitted()
        fits = self.levels_.shape[1] == math.prod(self.shape_[2:])
        if not fits or math.prod(self.shape_) != self.model_.n_features_in_:
            raise ValueError("The pictures' shape does not fit the model.")


def _as_pictures(X: Any) -> Array:
    require_memory(12.0 * np.size(X), "These pictures")
    pixels = np.asarray(X, np.float32)
    if not (pixels.size and _SHAPE.accepts(pixels.shape[1:])):
        raise ValueError(
            "Pictures must have the shape (pictures, height, width) or (pictures, height, width, "
            f"3), not {pixels.shape}."
        )
    if ((pixels < 0) | (pixels > _WHITE)).any():
        raise ValueError("Pixels must lie between 0 and 255.")
    return pixels


def _alphabet(fitted: Any) -> str | None:
    traits = fitted._traits
    may_be_bits = traits.takes_bits or traits.answer == "recall" or traits.fills_gaps == "complete"
    return fitted.alphabet_ if may_be_bits else None


def _rows_in_input_units(fitted: Any) -> Array | None:
    if fitted._traits.weights == "prototypes":
        return fitted.weights_
    return fitted.patterns_ if fitted._traits.answer == "recall" else None


def _count_distinct(rows: Array) -> int:
    return len({hash(row.tobytes()) for row in rows})


def _dark_and_light(counts: Array) -> tuple[float, float]:
    """Return the means of the two groups of a histogram that have the most variance between."""
    n_below, sum_below = np.cumsum(counts, dtype=float), np.cumsum(counts * np.arange(256.0))
    n_above, sum_above = n_below[-1] - n_below, sum_below[-1] - sum_below
    dark, light = sum_below / np.maximum(n_below, 1), sum_above / np.maximum(n_above, 1)
    if not (spread := n_below * n_above * (light - dark) ** 2).any():
        return (dark[-1], _WHITE) if dark[-1] < _WHITE / 2 else (0, dark[-1])
    return dark[spread.argmax()], light[spread.argmax()]
