"""The package's parts import one way, keep out of each other's private state, and are typed."""

import ast
import graphlib
from pathlib import Path

import jedi
import pytest

import kdml

ROOT = Path(__file__).parent.parent
SHARED = {"_table", "_core", "exceptions"}
MAY_IMPORT = {
    "": {"_storage"},
    "__main__": {"_cli"},
    "_cli": {"_io", "_cases", "_storage", *SHARED},
    "study": {"_learners", "_storage", "paper", "datasets", *SHARED},
    "_learners": {"_solver", "_storage", "paper", *SHARED},
    "_cases": {"_storage", "paper", *SHARED},
    "_storage": {"paper", *SHARED},
    "_solver": {"paper", "_core", "exceptions"},
    "paper": {"_core", "exceptions"},
    "_io": {"datasets", *SHARED},
    "_table": SHARED,
    "_core": {"exceptions"},
}


# Within `_cases`, a folder or module imports only from itself and from those on a lower floor.
FLOORS = {"model": 0, "learning": 1, "explain": 1, "trust": 1, "plots": 1, "evaluate": 3}
ESTIMATORS_FLOOR = 2


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def parse(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    return {module_name(path): ast.parse(path.read_text(encoding="utf-8")) for path in paths}


PACKAGE = parse("kdml")
SOURCE = parse("kdml", "notebooks/experiments", "benchmarks", "tools")
STUB = ast.parse((ROOT / "kdml" / "__init__.pyi").read_text(encoding="utf-8"))
LAZY_HOMES = {
    f"kdml.{alias.name}": f"kdml.{node.module or alias.name}"
    for node in STUB.body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}


def imports(tree):
    """Return the kdml modules that this code reaches, also inside functions or as `kdml.NAME`."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                names.add(name if name in PACKAGE or name in LAZY_HOMES else node.module)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "kdml":
            names.add(f"kdml.{node.attr}")
    return {LAZY_HOMES.get(name, name) for name in names} & PACKAGE.keys() - {"kdml"}


def part(module):
    return [*module.split("."), ""][1]


def wrong_way(module, tree):
    allowed = {part(module), *MAY_IMPORT.get(part(module), ())}
    return sorted(name for name in imports(tree) if part(name) not in allowed)


def private_reads(tree):
    """Return each `other._name` in this code, and each private name that it imports."""
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_private(node.attr):
            if ast.unparse(node.value) not in ("self", "cls", "super()"):
                found.append(ast.unparse(node))
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{a.name}" for a in node.names if is_private(a.name)]
            found += [name for name in names if name not in PACKAGE]
    return found


def is_private(name):
    named_tuple_methods = ("_asdict", "_fields", "_make", "_replace")
    return name.startswith("_") and not name.endswith("__") and name not in named_tuple_methods


def test_imports_within_the_case_models_point_down():
    def room(name):
        folder = name.split(".")[2]
        return (FLOORS[folder], folder) if folder in FLOORS else (ESTIMATORS_FLOOR, "estimators")

    faults = [
        (module, name)
        for module, tree in PACKAGE.items()
        for name in imports(tree)
        if module.startswith("kdml._cases.") and name.startswith("kdml._cases.")
        if room(name) != room(module) and room(name)[0] >= room(module)[0]
    ]
    assert faults == []


def test_imports_point_one_way():
    faults = {module: wrong_way(module, tree) for module, tree in PACKAGE.items()}
    assert {module: names for module, names in faults.items() if names} == {}


def test_no_imports_run_in_a_circle():
    graph = {module: imports(tree) - {module} for module, tree in PACKAGE.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(PACKAGE)


def test_no_module_reads_private_names_of_another_object():
    faults = {module: private_reads(tree) for module, tree in SOURCE.items()}
    assert {module: names for module, names in faults.items() if names} == {}


@pytest.mark.parametrize(
    "code",
    [
        "from kdml._learners.lmnn import LMNN",
        "def f():\n    from kdml import LMNN",
        "import kdml\nkdml.LMNN()",
    ],
)
def test_an_import_the_wrong_way_is_noticed(code):
    assert wrong_way("kdml._cases.model.space", ast.parse(code)) == ["kdml._learners.lmnn"]


def test_a_private_read_is_noticed():
    code = "from kdml.paper.ties import _FAR\nself._mine, model._codes, self.model._tail"
    assert len(private_reads(ast.parse(code))) == 3


def test_an_editor_completes_every_public_name():
    script = jedi.Script("import kdml\nkdml.", project=jedi.Project(ROOT))
    assert set(kdml.__all__) <= {completion.name for completion in script.complete()}
    assert (ROOT / "kdml" / "py.typed").exists()


@pytest.mark.parametrize("name", kdml.__all__)
def test_a_public_name_loads_and_is_documented(name):
    assert getattr(kdml, name).__doc__
