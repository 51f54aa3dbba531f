"""Write the book's API reference, whose text Sphinx takes from the docstrings."""

import inspect
import pkgutil
import re
from importlib import import_module

import kdml.paper

MODULES = ("kdml", "kdml.study", "kdml.paper")
# scikit-learn adds a `set_..._request` method to each estimator, and documents it itself.
UNDOCUMENTED = re.compile(r"_|set_\w+_request")


def members(cls: type) -> list[str]:
    """Return the public methods and properties that a class gets from kdml, and not from others."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("kdml")]
    names = dict.fromkeys(name for base in bases for name in vars(base))
    return [name for name in names if not UNDOCUMENTED.match(name)]


def entry(module: str, name: str) -> str:
    """Return the directive that documents one public name."""
    thing = getattr(import_module(module), name)
    if inspect.ismodule(thing):
        return f".. automodule:: {module}.{name}\n   :members:"
    if inspect.isclass(thing):
        directive = f".. autoclass:: {module}.{name}\n   :member-order: bysource"
        own = ", ".join(members(thing))
        return f"{directive}\n   :members: {own}" if own else directive
    if callable(thing):
        return f".. autofunction:: {module}.{name}"
    return f".. py:data:: {module}.{name}\n   :value: {thing!r}"


def files_of_paper() -> list[str]:
    """Return a section for each file of `kdml.paper`, in the order of its docstring's guide."""
    files = [file.name for file in pkgutil.iter_modules(kdml.paper.__path__)]
    guide = str(kdml.paper.__doc__)
    unplaced = list(kdml.paper.__all__)
    parts = []
    for file in sorted(files, key=lambda file: guide.index(f"`{file}`")):
        module = import_module(f"kdml.paper.{file}")
        parts += [f"{file}.py\n{'-' * (len(file) + 3)}", f".. automodule:: {module.__name__}"]
        for name in [name for name in vars(module) if name in unplaced]:
            # A constant does not know its home, which is the first file that has it.
            if getattr(vars(module)[name], "__module__", module.__name__) == module.__name__:
                unplaced.remove(name)
                parts.append(entry("kdml.paper", name))
    return parts


def page(module: str) -> str:
    """Return the page of one module: its own docstring, and then each name that it exports."""
    parts = [f"{module}\n{'=' * len(module)}", f".. automodule:: {module}"]
    if module == "kdml.paper":
        return "\n\n".join(parts + files_of_paper()) + "\n"
    for name in sorted(import_module(module).__all__):
        if f"{module}.{name}" not in MODULES:
            parts += [f"{name}\n{'-' * len(name)}", entry(module, name)]
    return "\n\n".join(parts) + "\n"
