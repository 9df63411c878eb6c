"""Any model, together with the preparation that lets it take a table as it is."""

from collections.abc import Sequence
from typing import Any, Self

from hebbkit._schema import params
from hebbkit._engine.arrays import Array
from hebbkit.tables import columns
from hebbkit.tables.answers import Answers
from hebbkit.tables.large import LargeTable, comes_in_blocks
from hebbkit.tables.preparation import labelled_rows
from hebbkit.tables.targets import as_targets
from hebbkit.tables.warmup import WARMUP_ROWS, Warmup
from hebbkit.tables.words import Spelling
from hebbkit.tables.wrapper import calling, offers


class TableModel(Answers):
    """A model that takes raw rows: numbers of any scale, text and gaps, matched by column name.

    Numbers are standardised, or cut into bits at their quantiles for a two-valued model. Text
    becomes one bit a category. Gaps stay for a model that can use them, and are else filled with
    the median. Identifiers, dates and empty columns are left out. Later tables are read with the
    same gap markers, types and units, and `hebbkit.save` keeps all of that.

    It has the methods of its model, which answer in the table's own labels, columns and units.

    In ``fit``, y is the name of a column of X, a list of such names, or the targets themselves.
    Rows without a target are left out. X may be a Dask dataframe, which is never loaded whole:
    scales come from a sample, categories from all rows, and answers are lazy.

    Parameters
    ----------
    model : a hebbkit model, or one of a subclass
    columns : list of names, optional
        Use these and no others, whatever they look like.
    drop : list of names, optional
    missing : a cell or a list of cells, optional
        What stands for a gap, such as -999 or "n.d.".
    scale : bool
        Whether to scale numbers.
    random_state : int, optional
        Replaces the model's own.

    Attributes
    ----------
    model_ : the fitted model, which works on coded rows
    reading_ : how cells are read: gap markers, the decimal mark and units
    coding_ : turns rows into coded ones (``encode``), and prototypes back (``decode``)
    column_names_ : the names of all of the table's columns, in its order
    target_names_ : the names of the targets; empty if there are none
    notes_ : what ``fit`` did to the table, as sentences with a ``kind`` and ``columns``

    Examples
    --------
    >>> import pandas as pd
    >>> from hebbkit import KNNClassifier
    >>> pets = pd.DataFrame({"kg": [4, 30, None], "says": ["miaow", "woof", "woof"]})
    >>> model = TableModel(KNNClassifier(1)).fit(pets, ["cat", "dog", "dog"])
    >>> model.predict({"Says": "miaow", "kg": 5}).tolist()
    ['cat']
    """

    _state = {"warmup_": params.instance("a dict", dict) | params.NONE}
    # scikit-learn's metadata routing reads this where a signature has only **fit_params.
    __metadata_request__fit = {"sample_weight": None}
    __metadata_request__partial_fit = {"sample_weight": None, "classes": None}

    warmup_: dict[str, Any] | None = None

    def __init__(
        self,
        model: Any,
        *,
        columns: Sequence[str] | None = None,
        drop: Sequence[str] | None = None,
        missing: Any = None,
        scale: bool = True,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.columns = columns
        self.drop = drop
        self.missing = missing
        self.scale = scale
        self.random_state = random_state

    @offers("fit_predict")
    def fit_predict(self, X: Any, y: Any = None, **fit_params: Any) -> Array:
        """Fit, and return each row's cluster or unit."""
        self.fit(X, y, **fit_params)
        return self.predict(X) if comes_in_blocks(X) else self.labels_

    @offers("transform")
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and return `transform` of the same table."""
        return self.fit(X, y, **fit_params).transform(X)

    @offers("partial_fit")
    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> Self:
        """Make one pass over more rows. Unless y is given, the targets are found by name.

        The columns, scales and categories are those of the first 256 rows or more. Until a stream
        has given that many they are kept, and each call starts afresh from all of them.
        """
        if classes is not None:
            fit_params["classes"] = classes
        with self._all_or_nothing():
            if not self.__sklearn_is_fitted__() or self.warmup_ is not None:
                self._start_stream(X, y, fit_params)
            else:
                self._continue_stream(X, y, fit_params)
        return self

    def _start_stream(self, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        train = calling("partial_fit")
        if self.warmup_ is not None:
            # Both parts are read before they are joined, so that they have the same units.
            frame, rows = self.read(X), Warmup.from_state(self.warmup_)
            targets = self.read_targets(frame, y) if self.target_names_ else None
            rows = self._read_kept(rows).extended(frame, targets, fit_params)
        elif comes_in_blocks(X):
            self.fit_by(train, X, y, **fit_params)
            return
        else:
            rows = Warmup.start(columns.as_frame(X), y, fit_params)
        # Rows may come again, which would hide that an identifier never repeats.
        drop, self.drop = self.drop, [*(self.drop or ()), *rows.left_out]
        try:
            self.fit_by(train, rows.frame, rows.y, **rows.fit_params)
        finally:
            self.drop = drop
        self._require_no_past()
        if len(rows.frame) < WARMUP_ROWS:
            self.warmup_ = rows.judged(
                self.notes_, self.input_names_ + self.target_names_
            ).to_state()

    def _read_kept(self, rows: Warmup) -> Warmup:
        frame = self.read(rows.frame)
        if not self.target_names_:
            return rows._replace(frame=frame)
        return rows._replace(frame=frame).with_targets(self.read_targets(frame, rows.y))

    def _continue_stream(self, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        self._require_no_past()
        options = dict(fit_params)
        weights = options.pop("sample_weight", None)
        if "classes" in options:
            options["classes"] = self.encode_targets(as_targets(options["classes"]))
        rows: Any
        if comes_in_blocks(X):
            table = LargeTable.of(X, self.target_names_ or None if y is None else y, weights)
            read = self._block_reader(self.coding_.names)
            table = table.labelled(read) if self.target_names_ else table
            rows, coded = table.coded(read, self._on_workers("_code")), None
        else:
            frame, _, rows = self._question(X, keep_gaps=self._keeps_gaps)
            targets = self.read_targets(frame, y) if self.target_names_ else None
            rows, targets, weights = labelled_rows(rows, targets, weights)
            if self._ready_labels is not None:
                self._ready_labels = self._ready_labels.including(targets.iloc[:, 0])
                self.target_labels_ = self._ready_labels.spelling
            coded = None if targets is None else self.encode_targets(targets)
            options |= {} if weights is None else {"sample_weight": weights}
        self.model_.partial_fit(rows, coded, **options)
        self.n_steps_ = self.model_.n_steps_

    def _export_state(self) -> dict[str, Any]:
        state = super()._export_state()
        if self.target_labels_ is not None:
            state["target_labels_"] = Spelling(*self.target_labels_).to_state()
        return state

    def _check_consistency(self) -> None:
        super()._check_consistency()
        if self.warmup_ is not None:
            Warmup.from_state(self.warmup_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
