"""Where the classes that release 1.0 pickled live today.

A pickle names each class by its module. `_estimators` and `_math` were those modules' packages;
importing either now registers a stand-in for each module, which hands out today's class. A class
whose attributes have changed converts them in its own ``__setstate__``.
"""

import pkgutil
import sys
from types import ModuleType

# The module in the pickle -> the class in the pickle -> today's class.
_HOMES = {
    "kdml._estimators.classifier": {"KDMLClassifier": "kdml:KDMLClassifier"},
    "kdml._estimators.columns": {
        "Column": "kdml._table.column:Column",
        "TableWarning": "kdml:TableWarning",
    },
    "kdml._estimators.energy": {"EnergyClassifier": "kdml:EnergyClassifier"},
    "kdml._estimators.evaluation": {"evaluate": "kdml:evaluate"},
    "kdml._estimators.features": {"DensityFeatures": "kdml:DensityFeatures"},
    "kdml._estimators.kdml": {"KDML": "kdml:KDML"},
    "kdml._estimators.lmnn": {"LMNN": "kdml:LMNN"},
    "kdml._estimators.model_file": {"load": "kdml:load"},
    "kdml._estimators.table": {"Schema": "kdml._table.schema:Schema"},
    "kdml._math.density": {
        "Column": "kdml.paper.densities:ColumnCounts",
        "Densities": "kdml.paper.densities:Densities",
    },
    "kdml._math.problem": {"Problem": "kdml.paper.problem:Problem"},
}


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> object:
        homes = _HOMES[self.__name__]
        if name not in homes:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(homes[name])


def register_stand_ins() -> None:
    """Make each of the release's module names importable."""
    for name in _HOMES:
        sys.modules.setdefault(name, _StandIn(name))
