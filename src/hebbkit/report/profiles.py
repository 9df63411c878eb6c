"""What sets each cluster apart, in the table's own units."""

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from hebbkit._engine.arrays import Array
from hebbkit.report.page import Table, as_text
from hebbkit.report.sample import Sample

_MOST_CLUSTERS, _MOST_COLUMNS = 20, 40
# In deviations from the overall mean.
_FULL_TINT = 1.5


def profile_parts(sample: Sample) -> list[Table]:
    """Return a table of each cluster's means: of its rows, or without data of a map's units."""
    view, predicted, clusters = sample.view, sample.predicted, sample.view.unit_clusters
    if is_classifier(view.model) or is_regressor(view.model) or (view.is_map and clusters is None):
        return []
    if predicted is not None and predicted.ndim == 1:
        source = f"The means of {sample.name_rows()}"
        return [_table(sample, sample.measurements(), predicted, np.ones(len(predicted)), source)]
    if clusters is not None:
        source = "The means of the units, each weighted by its training rows"
        if view.coding and view.coding.texts:
            source += ". A category's share is of the rows that have a value"
        units = view.decode(view.model.weights_)
        return [_table(sample, units, clusters, view.model.hits_, source)]
    return []


def _means(values: Array, weights: Array) -> Array:
    totals, shares = weights @ np.nan_to_num(values), weights @ ~np.isnan(values)
    return np.divide(totals, shares, out=np.full(totals.shape, np.nan), where=shares > 0)


def _table(
    sample: Sample, frame: pd.DataFrame, clusters: Array, weights: Array, source: str
) -> Table:
    sizes = np.bincount(clusters + 1, weights, 2)[1:]
    largest = np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]
    shown = np.sort(largest[sizes[largest] > 0])
    members = np.vstack([clusters == shown[:, None], np.ones(len(clusters))]) * weights
    values = frame.to_numpy(np.float64)
    means = _means(values, members)
    deviations = np.sqrt(_means((values - means[-1]) ** 2, weights))
    # What is left of a constant column is rounding.
    is_varied = deviations > 1e-12 * np.abs(means[-1])
    leads = np.nan_to_num((means - means[-1]) / np.where(is_varied, deviations, np.inf))
    totals = members.sum(axis=1)
    telling = np.sort(np.argsort(-totals @ leads**2, kind="stable")[:_MOST_COLUMNS])

    n_numbers = len(sample.view.coding.numbers) if sample.view.coding else frame.shape[1]
    rows = [
        ["rows", *(f"{total:,.0f}" for total in totals)],
        ["share of rows", *(f"{total / max(totals[-1], 1e-300):.1%}" for total in totals)],
    ]
    for place in telling:
        spread = deviations[place] * is_varied[place]
        cells = [_mean(mean, spread, is_share=place >= n_numbers) for mean in means[:, place]]
        rows.append([frame.columns[place], *cells])
    caption = f"{source}. Orange is above the overall mean, and blue below."
    if len(shown) < np.count_nonzero(sizes):
        caption += f" These are the {len(shown)} largest of {np.count_nonzero(sizes):,} clusters."
    if len(telling) < frame.shape[1]:
        caption += f" These {len(telling)} of {frame.shape[1]:,} columns part the clusters best."
    tints = np.vstack([np.zeros((2, len(members))), leads.T[telling] / _FULL_TINT])
    return Table(["", *(f"cluster {cluster}" for cluster in shown), "all"], rows, caption, tints)


def _mean(mean: float, deviation: float, *, is_share: bool) -> str:
    """Write a mean to the second digit of its column's deviation, wherever its zero lies."""
    if is_share and not np.isnan(mean):
        return f"{min(max(mean, 0), 1):.0%}"
    if np.isnan(mean) or not 1e-6 < deviation < 1e12:
        return as_text(mean)
    decimals = max(0, 1 - int(np.floor(np.log10(deviation))))
    return f"{round(mean, decimals) + 0.0:.{decimals}f}"
