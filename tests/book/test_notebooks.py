"""The book is whole: no equation is missing, and the stored outputs are fit to publish."""

import ast
import base64
import csv
import inspect
import io
import json
import pkgutil
import re
from pathlib import Path

import pytest
from PIL import Image

import kdml.paper
from experiments.prose import expect

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted([*FOLDER.glob("*.ipynb"), *FOLDER.glob("guide/*.ipynb")])
MANUAL_WORDS = 8500
with (FOLDER / "equations.csv").open(encoding="utf-8", newline="") as file:
    EQUATIONS = list(csv.DictReader(file))

# These define the training set, and two distances that the paper only compares its own with.
NEVER_COMPUTED = {"2", "16", "U4"}
CITATION = re.compile(r"[Ee]quations? U?\d+(?:(?:, | and | to | or )U?\d+)*|\bU\d\b|Algorithm 1")
# A named tuple's public methods start with an underscore only to keep clear of its fields.
NAMED_TUPLE_API = {"_asdict", "_fields", "_replace"}
MACHINE_PATH = re.compile(
    r"(?<![\w./-])/(?:home|Users|root|tmp|work|var|opt|usr|mnt|private)/"
    r"|\b[A-Z]:\\(?:Users|Windows|Program)|site-packages|ipykernel_\d"
)


def cells(path):
    return json.loads(path.read_text(encoding="utf-8"))["cells"]


def prose(path):
    return "\n".join("".join(c["source"]) for c in cells(path) if c["cell_type"] == "markdown")


def code(path):
    return "\n".join("".join(c["source"]) for c in cells(path) if c["cell_type"] == "code")


def imported(source):
    """Return the full dotted name of everything that the source imports."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


def private_names(source):
    """Return the private names that the source imports, and the private attributes it reads."""
    nodes = ast.walk(ast.parse(source))
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names = imported(source) | (attributes - NAMED_TUPLE_API - {"__name__", "__version__"})
    return sorted(name for name in names if "._" in f".{name}")


def numbers_in(text):
    """Return the equations that a list such as "6 to 8, 11 and U1" names."""
    found = set(re.findall(r"\b(?:Algorithm 1|U\d|\d+)\b", text))
    for first, last in re.findall(r"\b(\d+) to (\d+)", text):
        found |= {str(number) for number in range(int(first), int(last) + 1)}
    return found


def cited_by(function):
    """Return the equations that a function's own docstring cites."""
    docstring = " ".join(inspect.getdoc(pkgutil.resolve_name(function)).split())
    return {number for citation in CITATION.findall(docstring) for number in numbers_in(citation)}


def faults(cell):
    """Name what keeps a cell from being published."""
    found, texts = [], [cell["source"]]
    if cell["cell_type"] == "code" and cell["execution_count"] is None:
        found.append("never run")
    for output in cell.get("outputs", []):
        if output["output_type"] == "error":
            found.append("error output")
        texts.append(output.get("text", ""))
        texts += [text for kind, text in output.get("data", {}).items() if kind.startswith("text/")]
    if any(MACHINE_PATH.search("".join(text)) for text in texts):
        found.append("machine path")
    return found


def test_the_index_lists_each_equation_of_the_paper_once():
    expected = [*map(str, range(1, 38)), "U1", "U2", "U3", "U4", "Algorithm 1"]
    assert sorted(row["equation"] for row in EQUATIONS) == sorted(expected)


@pytest.mark.parametrize("row", EQUATIONS, ids=lambda row: row["equation"])
def test_an_equation_stands_in_its_notebook(row):
    name = row["equation"]
    mark = f"## {name}" if name.startswith("Algorithm") else rf"\tag{{{name}}}"
    assert mark in prose(FOLDER / row["notebook"])


@pytest.mark.parametrize("row", EQUATIONS, ids=lambda row: row["equation"])
def test_an_equation_names_a_public_function_that_cites_it(row):
    if row["equation"] in NEVER_COMPUTED:
        assert row["function"] == ""
    else:
        assert re.fullmatch(r"kdml(\.[a-zA-Z]\w*)+", row["function"])
        assert row["equation"] in cited_by(row["function"])


def test_a_function_does_not_cite_the_equations_of_others():
    assert not cited_by("kdml.paper.psd_root") & {"4", "26", "34"}
    assert not cited_by("kdml.paper.Densities.silverman") & {"1", "2", "6", "Algorithm 1"}


def test_the_table_in_the_docstring_of_kdml_paper_agrees_with_the_index():
    table = re.findall(r"^(\w.*?)  +\w.*  .*`([\w.]+)`$", kdml.paper.__doc__, flags=re.MULTILINE)
    documented = {number: name for listed, name in table for number in numbers_in(listed)}
    indexed = {
        row["equation"]: row["function"].removeprefix("kdml.paper.")
        for row in EQUATIONS
        if row["function"].startswith("kdml.paper.")
    }
    assert documented == indexed


def test_the_notebooks_import_only_what_kdml_paper_exports_and_describes():
    names = {name for path in NOTEBOOKS for name in imported(code(path))}
    used = {name.removeprefix("kdml.paper.") for name in names if name.startswith("kdml.paper")}
    assert used - set(kdml.paper.__all__) == set()
    assert [name for name in kdml.paper.__all__ if f"`{name}" not in kdml.paper.__doc__] == []


def test_each_file_of_kdml_paper_is_built_by_a_chapter():
    text = "\n".join(prose(path) for path in FOLDER.glob("[01][0-9]_*.ipynb"))
    files = Path(kdml.paper.__file__).parent.glob("[a-z]*.py")
    assert [file.name for file in files if f"paper/{file.name}" not in text] == []


def test_the_manual_is_short():
    pages = [FOLDER.parent / "README.md", *FOLDER.parent.glob("docs/*.md")]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= MANUAL_WORDS


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_uses_public_names_only(path):
    assert private_names(code(path)) == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from kdml._solver.push import push_near", ["kdml._solver.push.push_near"]),
        ("from kdml import _io", ["kdml._io"]),
        ("import kdml._table as table", ["kdml._table"]),
        ("print(f'{model._tail}')", ["_tail"]),
        ("from kdml import LMNN; _, L = LMNN().components_, Cell._fields", []),
    ],
)
def test_each_private_name_is_noticed(source, expected):
    assert private_names(source) == expected


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_run_and_clean(path):
    assert {n: found for n, cell in enumerate(cells(path)) if (found := faults(cell))} == {}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_links_to_chapters_that_exist(path):
    linked = re.findall(r"\]\(([\w./]+\.ipynb)", prose(path))
    assert [name for name in linked if not (path.parent / name).exists()] == []


def test_the_animation_of_lmnn_is_small_and_moves():
    outputs = [out for cell in cells(FOLDER / "03_lmnn.ipynb") for out in cell.get("outputs", [])]
    (gif,) = (out["data"]["image/gif"] for out in outputs if "image/gif" in out.get("data", {}))
    assert len(gif) < 300_000
    assert Image.open(io.BytesIO(base64.b64decode(gif))).n_frames >= 20


def test_a_false_statement_of_the_text_is_a_note_for_a_reader_and_an_error_for_the_runner(
    monkeypatch, capsys
):
    monkeypatch.delenv("KDML_WRITE_RESULTS", raising=False)
    expect(True, "it rises")
    expect(False, "it falls")
    assert capsys.readouterr().out == "With your settings, it is no longer true that it falls.\n"
    monkeypatch.setenv("KDML_WRITE_RESULTS", "1")
    with pytest.raises(AssertionError, match="it falls"):
        expect(False, "it falls")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"execution_count": None}, ["never run"]),
        ({"outputs": [{"output_type": "error"}]}, ["error output"]),
        ({"source": ["open('/home/me/table.csv')"]}, ["machine path"]),
        ({"outputs": [{"output_type": "stream", "text": ["/tmp/a.py:3: "]}]}, ["machine path"]),
        (
            {"outputs": [{"output_type": "display_data", "data": {"text/html": r"C:\Users\me"}}]},
            ["machine path"],
        ),
        ({"outputs": [{"output_type": "display_data", "data": {"image/png": "+/tmp/"}}]}, []),
        ({"source": ["# see https://example.org/home/ and results/tmp/"]}, []),
    ],
)
def test_each_fault_is_noticed(change, expected):
    cell = {"cell_type": "code", "execution_count": 1, "source": [], "outputs": []}
    assert faults(cell | change) == expected
