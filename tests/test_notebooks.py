"""The book is whole: no equation is missing, and the stored outputs are fit to publish."""

import csv
import json
import pkgutil
import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
with (FOLDER / "equations.csv").open(encoding="utf-8", newline="") as file:
    EQUATIONS = list(csv.DictReader(file))

MACHINE_PATH = re.compile(
    r"(?<![\w./-])/(?:home|Users|root|tmp|work|var|opt|usr|mnt|private)/"
    r"|\b[A-Z]:\\(?:Users|Windows|Program)|site-packages|ipykernel_\d"
)


def cells(path):
    return json.loads(path.read_text(encoding="utf-8"))["cells"]


def prose(path):
    return "\n".join("".join(c["source"]) for c in cells(path) if c["cell_type"] == "markdown")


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
def test_an_equation_stands_in_its_notebook_and_its_function_exists(row):
    name = row["equation"]
    mark = f"## {name}" if name.startswith("Algorithm") else rf"\tag{{{name}}}"
    assert mark in prose(FOLDER / row["notebook"])
    assert row["function"].startswith("kdml.")
    assert callable(pkgutil.resolve_name(row["function"]))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_run_and_clean(path):
    assert {n: found for n, cell in enumerate(cells(path)) if (found := faults(cell))} == {}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_links_to_chapters_that_exist(path):
    linked = re.findall(r"\]\((\w+\.ipynb)", prose(path))
    assert [name for name in linked if not (FOLDER / name).exists()] == []


@pytest.mark.parametrize(("name", "symbol"), [("02_features", "h"), ("04_sdp", "mu")])
def test_a_slider_stays_out_of_the_book_and_a_figure_stands_in(name, symbol):
    code = [cell for cell in cells(FOLDER / f"{name}.ipynb") if cell["cell_type"] == "code"]
    slider = re.compile(rf"interactive\(\w+, {symbol}=\w+Slider")
    (place,) = (n for n, cell in enumerate(code) if slider.search("".join(cell["source"])))
    assert "remove-cell" in code[place]["metadata"]["tags"]
    assert any("image/png" in output.get("data", {}) for output in code[place - 1]["outputs"])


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
