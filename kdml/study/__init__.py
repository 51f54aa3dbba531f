"""Set a method beside the paper's, on its tables, the wide study's or your own.

>>> from sklearn.preprocessing import StandardScaler
>>> from kdml import datasets, study
>>> chosen = study.methods() | {"scaled": StandardScaler()}
>>> folds = study.compare(chosen, {"wine": datasets.load("wine")}, progress=False)
>>> study.summarise(folds).set_index("method").loc[["Euclidean", "scaled"], "mean"].round().tolist()
[29.0, 4.0]
"""

from kdml.study.comparison import compare
from kdml.study.knn import KNN
from kdml.study.plotting import plot
from kdml.study.protocol import methods
from kdml.study.ranking import ranks
from kdml.study.stats import summarise, versus
from kdml.study.wide import wide_tables

__all__ = ["KNN", "compare", "methods", "plot", "ranks", "summarise", "versus", "wide_tables"]
