"""Segment a table of wines with a self-organising map, and write a report to explore."""

import pandas as pd
from sklearn.datasets import load_wine

import hebbkit

wines = load_wine(as_frame=True).frame
som = hebbkit.SOM(grid="hexagonal", n_clusters=3)
model = hebbkit.TableModel(som, drop=["target"]).fit(wines)

segments = pd.Series(model.predict(wines), name="segment")
print(wines.groupby(segments)[["alcohol", "color_intensity", "proline"]].mean().round(1))
agreement = pd.crosstab(segments, wines["target"]).max(axis=1).sum() / len(wines)
print(f"{agreement:.0%} of the wines are of their segment's commonest cultivar.")
hebbkit.report.model_report(model, wines).save("segments.html")
