"""`Recorded`: the base class through which an object becomes a record, and so a plain pickle."""

import inspect
from typing import Any

import numpy as np

from kdml import __version__
from kdml._storage import FORMAT, HOMES, Record, find_class, restore
from kdml._storage.legacy.migrations import migrate
from kdml._storage.legacy.upgrade_pickle import upgrade_pickle
from kdml._table import Schema, set_schema

_PLAIN = (type(None), str, int, float, np.generic)


class Recorded:
    """An object whose pickle is its record, followed by whatever else the user has put into it.

    The second part goes through pickle untouched: a callback or another library's learner among
    the parameters, the settings of `set_output`, and any added attribute.

    A subclass lists its fitted attributes in `_stored`. Each is a member under its own name, less
    the last underscore. One that is not plain data needs `_members` and `_set_members` extended.
    """

    _stored: tuple[str, ...] = ()

    def _members(self) -> Record:
        """Return what `fit` learned as plain data, or nothing before a fit."""
        present = [name for name in self._stored if name in vars(self)]
        members = {name.removesuffix("_"): vars(self)[name] for name in present}
        if "schema" in members:
            members["schema"] = members["schema"].to_json()
        return members

    def _set_members(self, record: Record) -> None:
        """Reverse `_members`."""
        for name in self._stored:
            if name.removesuffix("_") in record:
                setattr(self, name, record[name.removesuffix("_")])
        if "schema" in record:
            set_schema(self, Schema.from_json(record["schema"]))

    def __record__(self) -> Record:
        """Return the record. A user's subclass gets that of the class which it extends."""
        name = self._record_name()
        return {
            "format": FORMAT,
            "kdml": __version__,
            "estimator": name,
            "parameters": _parameters(name, vars(self)),
            **self._members(),
        }

    def __restore__(self, record: Record) -> None:
        """Fill a blank object from a record of this format or an older one."""
        if record["format"] > FORMAT:
            raise ValueError(
                f"This {record['estimator']} was pickled by kdml {record['kdml']}, in the newer "
                f"format {record['format']}. kdml {__version__} reads up to format {FORMAT}. "
                "Upgrade kdml."
            )
        record = migrate(record)
        vars(self).update(record["parameters"])
        self._set_members(record)

    def __reduce__(self) -> tuple[Any, ...]:
        record = self.__record__()
        # Any other parameter may refer back to this object, so it has to wait until that exists.
        parameters = record["parameters"].items()
        record["parameters"] = {name: v for name, v in parameters if isinstance(v, _PLAIN)}
        rest: Any = self.__getstate__()
        if isinstance(rest, dict):  # a user's subclass may return anything
            recorded = {*record["parameters"], *self._stored}
            rest = {name: value for name, value in rest.items() if name not in recorded}
        is_ours = type(self) is find_class(record["estimator"])
        return restore, (record,) if is_ours else (record, type(self)), rest

    def __setstate__(self, state: dict[str, Any]) -> None:
        if not vars(self):  # no record came first, so the pickle is older than records
            name = self._record_name()
            record, state = upgrade_pickle(name, _parameters(name, state), state)
            self.__restore__(record)
        vars(self).update(state)

    def _record_name(self) -> str:
        ours = [cls for cls in type(self).__mro__ if cls.__module__.startswith("kdml.")]
        return next(cls.__name__ for cls in ours if cls.__name__ in HOMES)


def _parameters(estimator: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return those of the `attributes` that are arguments of the named class."""
    names = inspect.signature(find_class(estimator)).parameters
    return {name: attributes[name] for name in names if name in attributes}
