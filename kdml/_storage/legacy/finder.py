"""Stand-ins for the modules that pickles of releases 1.0 and 1.1 import, and that are gone.

`import kdml` installs the finder, so this file imports the standard library alone. Python asks it
last, and a real file would hide a stand-in: never give a new module one of these names.
"""

import pkgutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each retired module, and the module that has its classes and functions today.
_MOVED = {
    # Release 1.0
    "kdml._estimators.classifier": "kdml",
    "kdml._estimators.columns": "kdml._table.column",
    "kdml._estimators.energy": "kdml",
    "kdml._estimators.evaluation": "kdml",
    "kdml._estimators.features": "kdml",
    "kdml._estimators.kdml": "kdml",
    "kdml._estimators.lmnn": "kdml",
    "kdml._estimators.model_file": "kdml",
    "kdml._estimators.table": "kdml._table",
    "kdml._math.density": "kdml.paper",
    "kdml._math.problem": "kdml.paper.problem",
    # Release 1.1
    "kdml._cases.evaluation": "kdml",
    "kdml._core.density": "kdml.paper.densities",
    "kdml._core.distances": "kdml.paper",
    "kdml._core.ties": "kdml.paper",
    "kdml._loading": "kdml",
    "kdml.paper.energy_classifier": "kdml",
    "kdml.paper.features": "kdml",
    "kdml.paper.itml": "kdml",
    "kdml.paper.kdml": "kdml",
    "kdml.paper.linear": "kdml._learners.base",
    "kdml.paper.lmnn": "kdml",
    "kdml.paper.mm_lmnn": "kdml",
    "kdml.paper.solver.problem": "kdml.paper.problem",
}
# Those that went elsewhere than the rest of their module.
_MOVED_ALONE = {
    "kdml._estimators.columns:TableWarning": "kdml:TableWarning",
    "kdml._math.density:Column": "kdml.paper.counts:ColumnCounts",
    "kdml._core.density:ColumnCounts": "kdml.paper.counts:ColumnCounts",
    "kdml.paper.features:FeatureMap": "kdml.paper:FeatureMap",
}
# These held the parts of a case model, of which `upgrade_pickle` needs only the attributes.
_PARTS = {
    "kdml._cases.casebook",
    "kdml._cases.conformal",
    "kdml._cases.curves",
    "kdml._cases.released_features",
    "kdml._cases.space",
    "kdml._cases.trend",
    "kdml._cases.vote",
}
_PACKAGES = {"kdml._estimators", "kdml._math", "kdml.paper.solver"}


class _Part:
    """An empty object, which pickle fills with the attributes that it has stored."""


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or self.__name__ in _PACKAGES:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if self.__name__ in _PARTS:
            return _Part
        usual_home = f"{_MOVED[self.__name__]}:{name}"
        return pkgutil.resolve_name(_MOVED_ALONE.get(f"{self.__name__}:{name}", usual_home))


class _Finder:
    """Finds and loads the stand-ins, by the protocols of `importlib`."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name in _MOVED or name in _PARTS or name in _PACKAGES:
            return ModuleSpec(name, self, is_package=name in _PACKAGES)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """A stand-in has no code to run."""


def install_finder() -> None:
    """Make the retired modules importable."""
    sys.meta_path.append(_Finder())
