"""Any model, together with the preparation that lets it take a table as it is."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

from sklearn.base import clone, is_outlier_detector

from hebbkit._core.model import Model
from hebbkit._data.device_matrix import takes_tensors
from hebbkit._engine.arrays import Array
from hebbkit._schema import params
from hebbkit._schema.params import RandomState
from hebbkit.tables import emphasis
from hebbkit.tables.answering import Answering
from hebbkit.tables.large import comes_in_blocks
from hebbkit.tables.learning import TableOptions, TableState, prepare_more, prepare_table
from hebbkit.tables.preparation import Needs, Preparation
from hebbkit.tables.targets import NoTargetError
from hebbkit.tables.warmup import WARMUP_ROWS, Warmup
from hebbkit.tables.wrapper import Prepared, calling, offers

_NAMES = params.instance("a list of column names", list, tuple) | params.NONE
_MARKERS = params.instance("a cell or a list of cells", str, int, float, list, tuple) | params.NONE


class _Announced(NamedTuple):
    """What a stream has said before its first target, and need not say again."""

    y: Any
    fit_params: dict[str, Any]

    @classmethod
    def of(cls, y: Any, fit_params: dict[str, Any]) -> "_Announced":
        is_names = isinstance(y, str) or (isinstance(y, list | tuple) and {*map(type, y)} == {str})
        classes = {"classes": fit_params["classes"]} if "classes" in fit_params else {}
        return cls(y if is_names else None, classes)


@dataclass(eq=False, repr=False)
class TableModel(Answering):
    """A model that takes raw rows: numbers of any scale, text and gaps, matched by column name.

    Numbers are standardised, or cut into bits at their quantiles for a two-valued model. Text
    becomes one bit a category. Gaps stay for a model that can use them, and are else filled with
    the median. Identifiers, dates and empty columns are left out. Later tables are read with the
    same gap markers, types and units, and `hebbkit.save` keeps all of that.

    It has the methods of its model, which answer in the table's own labels, columns and units.

    In ``fit``, y is the name of a column of X, a list of such names, or the targets themselves.
    Rows without a target are left out. X may be a Dask dataframe, which is never loaded whole:
    scales come from a sample, categories from all rows, and answers are lazy.

    A table is a pandas, Polars or Dask dataframe, an Arrow table, a dict, a list of dicts or an
    array.

    Parameters
    ----------
    model : a hebbkit model, or one of a subclass
    columns : list of names, optional
        Use these and no others, whatever they look like.
    drop : list of names, optional
    missing : a cell or a list of cells, optional
        What stands for a gap, such as -999 or "n.d.".
    scale : str, dict or bool, optional
        "auto" standardises numbers, and first pulls in the long tails of those such as money. It is
        the default for a model that goes by distance, and "standard" for the others. "robust" goes
        by the median and the quartiles; "log" and "arcsinh" are taken before standardising; and
        "arcsinh:5" is just ``arcsinh(x / 5)``. A dict gives these for some columns. True
        standardises and leaves categories as 0 and 1, and False scales nothing.
    weights : dict, optional
        How many columns each of these counts for in a distance. A key is a name, or a group whose
        columns share the weight: a tuple, or a pattern such as "CD*". Others count 1, text too.
    random_state : int, optional
        Replaces the model's own.

    Attributes
    ----------
    model_ : the fitted model, which works on coded rows
    reading_ : how cells are read: gap markers, the decimal mark and units
    coding_ : turns rows into coded ones (``encode``), and prototypes back (``decode``)
    column_names_ : the names of all of the table's columns, in its order
    target_names_ : the names of the targets; empty if there are none
    input_names_ : the columns that the model reads, in the table's order
    n_past_rows_ : how many earlier rows an answer depends on: none, but for a filter with taps
    target_offset_ : what is added to the outputs of ``model_``: a centred filter's mean target
    offset_ : an outlier detector's threshold on `score_samples`
    notes_ : what ``fit`` did, as sentences with a ``kind``, ``columns`` and a ``value``

    Notes
    -----
    **Columns.** An identifier is text that is mostly unique, a row counter, or unique whole numbers
    under a name like "id". Dates and times are recognised in text too, and ``Decimal`` values are
    numbers. Text that is all digits stays text, as codes. Words that differ only in case or a final
    full stop are different categories, and one beyond the 50 commonest sets no bit. Labels come
    back in the type in which they came, but a model file keeps other objects, such as the intervals
    of ``pd.cut``, as text. A Dask dataframe's scales and medians come from up to 100,000 rows.

    **Models with their own needs.** With ``threshold``, a model gets numbers unchanged. So does a
    filter, unless a column or the target lies well off zero: then all lose their mean, and
    `predict` adds the target's back. With ``n_taps`` each column is a signal, so an answer depends
    on the rows before.

    **Scales.** The models that go by distance are maps, quantizers, LVQ, nearest neighbours, RBF
    networks, the fuzzy ARTs and `ModernHopfield`.

    - "auto" finds a long tail in 50 values or more, if their skewness is above 1 without the half
      percent at each end. A separate group of high values is no tail, unless it spreads far wider
      than the noise about 0, as a cytometer's bright cells do. For a regressor, a column is bent
      only if it then correlates better with the target. A column of two values is divided by half
      their difference, so that a rare value is not blown up.
    - "arcsinh" takes the largest cofactor that removes the skew.
    - "log" refuses negative values. A column with zeros gets about ``log(1 + x / least)``, where
      ``least`` is its smallest positive value.
    - "robust" puts the quartiles as far apart as a normal distribution's.

    **Weights** count in the squared distance, and a group is like a layer in R's kohonen. Later
    keys overrule earlier ones, as in ``scale``. To make a text count 1, its bits are scaled up
    until their variances add up to 1, but at most by the square root of 2. Maps, quantizers, LVQ,
    nearest neighbours and `ModernHopfield` take weights, and other models refuse them. In ``fit``,
    rows whose ``sample_weight`` is 0 have no part in scales or categories, and other sample weights
    do not change them.

    **Later tables.** Arrays are matched by position, and a dict of single values is one row. A
    column without a unit is taken to be in the fitted one. Between percentages and bare numbers,
    36% is 36 or 0.36, whichever lies within twice the fitted range; it is an error if both or
    neither do. 0 and 1 match a flag, and 7 matches the code 007. NA, ? and the like are gaps,
    unless they were categories. A frame from `hebbkit.io.read_table` brings its gap markers,
    decimal mark and units in its ``attrs``.

    A word that `fit` never met counts as no category, and gives an `UnknownCategoryWarning`.

    **Methods.** Distances and energies stay in coded units. Around a map there are also
    ``recluster``, ``cluster_evidence``, ``cluster_stability`` and ``positions``. A memory's
    ``forget``, ``add``, ``lookup`` and ``remove`` are only on ``model_``: they match rows exactly,
    and different rows of a table may have one code.

    Examples
    --------
    >>> import pandas as pd
    >>> from hebbkit import KNNClassifier
    >>> pets = pd.DataFrame({"kg": [4, 30, None], "says": ["miaow", "woof", "woof"]})
    >>> model = TableModel(KNNClassifier(1)).fit(pets, ["cat", "dog", "dog"])
    >>> model.predict({"Says": "miaow", "kg": 5}).tolist()
    ['cat']
    """

    model: Model[Any]
    _: KW_ONLY
    columns: Sequence[str] | None = None
    drop: Sequence[str] | None = None
    missing: Any = None
    scale: emphasis.Scale = None
    weights: emphasis.Weights = None
    random_state: RandomState = None

    _state_type = TableState
    _params = {
        "columns": _NAMES,
        "drop": _NAMES,
        "missing": _MARKERS,
        "scale": emphasis.SCALE,
        "weights": emphasis.WEIGHTS,
    }
    _announced = None
    # scikit-learn's metadata routing reads this where a signature has only **fit_params.
    __metadata_request__fit = {"sample_weight": None}
    __metadata_request__partial_fit = {"sample_weight": None, "classes": None}

    def _prepare(
        self, X: Any, y: Any, fit_params: dict[str, Any], left_out: Sequence[str] = ()
    ) -> Prepared[TableState]:
        self._check_params()
        self.model._check_params()
        model = clone(self.model)
        if self.random_state is not None and "random_state" in model.get_params():
            model.random_state = self.random_state
        drop = [*(self.drop or ()), *left_out]
        given = TableOptions(self.columns, drop, self.missing, self.scale, self.weights)
        return prepare_table(model, given, X, y, fit_params)

    @offers("partial_fit")
    @takes_tensors
    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> Self:
        """Make one pass over more rows. Unless y is given, the targets are found by name.

        The columns, scales and categories are those of the first 256 rows or more. Until a stream
        has given that many they are kept, and each call starts afresh from all of them. A number
        that was constant in them gets its scale from the first batch in which it varies.
        A batch in which no row has a target teaches nothing.

        The kept rows are in a saved file too. After them, the model cannot take more inputs: a
        column that was empty stays left out, and a new category sets no bit and gives a warning.
        """
        if classes is not None:
            fit_params["classes"] = classes
        if not self.__sklearn_is_fitted__() and self._announced is not None:
            y = self._announced.y if y is None else y
            fit_params = self._announced.fit_params | fit_params
        try:
            return self._learn_batch(X, y, fit_params)
        except NoTargetError:
            if not self.__sklearn_is_fitted__():
                self._announced = _Announced.of(y, fit_params)
            return self

    def _learn_batch(self, X: Any, y: Any, fit_params: dict[str, Any]) -> Self:
        train = calling("partial_fit")
        if self.__sklearn_is_fitted__():
            domain, _, state = self._require_fitted()
            if state.warmup is None:
                return self._fit_prepared(train, prepare_more(domain, state, X, y, fit_params))
            rows = Warmup.from_state(state.warmup).joined(state.preparation, X, y, fit_params)
        elif comes_in_blocks(X):
            return self.fit_by(train, X, y, **fit_params)
        else:
            rows = Warmup.start(X, y, fit_params)
        # Rows may come again, which would hide that an identifier never repeats.
        prepared = self._prepare(rows.frame, rows.y, rows.fit_params, rows.left_out)
        state = prepared.state
        state.preparation.needs.require_no_past()
        if len(rows.frame) < WARMUP_ROWS:
            state.warmup = rows.judged(state.notes, state.preparation).to_state()
        return self._fit_prepared(train, prepared)

    @offers("fit_predict")
    def fit_predict(self, X: Any, y: Any = None, **fit_params: Any) -> Array:
        """Fit, and assign the same rows.

        Returns
        -------
        each row's cluster or unit; from an outlier detector, -1 for an outlier and else 1
        """
        self.fit(X, y, **fit_params)
        has_labels = not (comes_in_blocks(X) or is_outlier_detector(self.model))
        return self.labels_ if has_labels else self.predict(X)

    @offers("transform")
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and transform the same table.

        Returns
        -------
        what `transform` returns
        """
        return self.fit(X, y, **fit_params).transform(X)

    def _export_state(self) -> dict[str, Any]:
        return super()._export_state() | {"preparation_": self.preparation_.to_state()}

    def _import_state(self, saved: Mapping[str, Any]) -> None:
        preparation = Preparation.from_state(saved["preparation_"], Needs.of(saved["model_"]))
        super()._import_state({**saved, "preparation_": preparation})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
