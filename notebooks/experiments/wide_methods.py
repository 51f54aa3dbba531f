"""The methods of the wide study, which chapter 10 describes. None is tuned."""

from collections.abc import Callable

from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import Pipeline, make_pipeline

import kdml
from experiments.baselines.random_targets import RandomTargetLMNN
from experiments.wide_local import LocalFeatures
from kdml.study import protocol as paper
from kdml.study.knn import KNN
from kdml.study.one_hot import one_hot


def _nca() -> NeighborhoodComponentsAnalysis:
    return NeighborhoodComponentsAnalysis(init="identity", max_iter=50)


def _voting(*steps: BaseEstimator) -> Pipeline:
    return make_pipeline(*steps, KNN(paper.K))


def _standardised(*steps: BaseEstimator) -> Pipeline:
    return _voting(one_hot(scale=True), *steps)


_CONTROLS: dict[str, Callable[[], Pipeline]] = {
    "Standardised": _standardised,
    "Standardised+LMNN": lambda: _standardised(paper.lmnn()),
    "Standardised+LMNN, 3 passes": lambda: _standardised(paper.lmnn().set_params(n_passes=3)),
    "Standardised+LMNN, random targets": lambda: _standardised(RandomTargetLMNN()),
    "Standardised+NCA": lambda: _standardised(_nca()),
    "Features_S": lambda: _voting(paper.features("S")),
    "Features_E": lambda: _voting(paper.features("E")),
    "Features_S+LMNN": lambda: _voting(paper.features("S"), paper.lmnn()),
    "Features_E+LMNN": lambda: _voting(paper.features("E"), paper.lmnn()),
    "Features_S+NCA": lambda: _voting(paper.features("S"), _nca()),
    "Ranked_S": lambda: _voting(paper.features("S").set_params(ranks=True)),
    "Local_S": lambda: _voting(LocalFeatures()),
    "Local_S+LMNN": lambda: _voting(LocalFeatures(), paper.lmnn()),
    "Forest": lambda: make_pipeline(one_hot(), RandomForestClassifier(random_state=paper.SEED)),
    "Commonest class": lambda: make_pipeline(DummyClassifier()),
}
# They get what a user would hand them: one-hot codes, and numbers in their own units.
_DEFAULTS: dict[str, Callable[[], Pipeline]] = {
    "Default LMNN": lambda: _voting(one_hot(), kdml.LMNN()),
    "Default ITML": lambda: _voting(one_hot(), kdml.ITML(random_state=paper.SEED)),
    "Default MM-LMNN": lambda: make_pipeline(
        one_hot(), kdml.MultiMetricLMNN(random_state=paper.SEED)
    ),
    "Default KDML": lambda: _voting(kdml.KDML(random_state=paper.SEED)),
}
DEFAULTS = tuple(_DEFAULTS)
METHODS = (*paper.METHODS, *_CONTROLS, *DEFAULTS)


def model(method: str) -> Pipeline:
    """Return one of `METHODS`, as an unfitted classifier of DataFrames."""
    if method in paper.METHODS:
        return paper.model(method)
    return (_CONTROLS | _DEFAULTS)[method]()
