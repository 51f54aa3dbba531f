"""The chapters keep the conventions that the reader and the HTML book rely on."""

import ast
import re
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted([*FOLDER.glob("*.ipynb"), *FOLDER.glob("guide/*.ipynb")])
FIRST_PAGE, *CHAPTERS = sorted(FOLDER.glob("[0-9]*.ipynb"))
SYLLABUS = (FOLDER / "syllabus.md").read_text(encoding="utf-8")
BIBLIOGRAPHY = (FOLDER / "bibliography.md").read_text(encoding="utf-8")
SOURCES = {name.replace(" ", "-") for name in re.findall(r"### (.+)", BIBLIOGRAPHY)}
SECTIONS = {name.replace(" ", "-") for name in re.findall(r"^## (.+)", BIBLIOGRAPHY, re.MULTILINE)}
PICTURE = new_output("display_data", {"image/png": ""})
EXPLANATION = r"# (?!Solution \(click)"  # a comment, other than the cover of a folded solution
CAPTION = new_markdown_cell("**Figure.** What it shows.")

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def cells(path):
    return nbformat.read(path, as_version=4).cells


def prose(cells):
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def tags(cell):
    return set(cell.metadata.get("tags", []))


def draws(cell):
    kinds = {kind for output in cell.get("outputs", []) for kind in output.get("data", {})}
    return bool(kinds & {"image/png", "image/gif"})


def printed(cell):
    return "".join(output.get("text", "") for output in cell.get("outputs", []))


def is_only_checks(cell):
    """Say whether a cell asserts several things, and gives the reader nothing to see or use."""
    if cell.cell_type != "code" or cell.outputs:
        return False
    tree = ast.parse(cell.source)
    if any(isinstance(node, ast.FunctionDef) for node in tree.body):
        return False
    return len(re.findall(r"^\s*(assert|expect)", cell.source, flags=re.MULTILINE)) >= 3


def lapses(cells):
    """Return each lapse from the conventions, with the number of its cell."""
    found = []
    for number, (cell, following) in enumerate(pairwise([*cells, new_markdown_cell()])):
        captioned = following.source.startswith("**Figure.**")
        solved = tags(following) >= {"hide-cell", "solution"}
        rules = {
            "no caption": draws(cell) and not captioned and "solution" not in tags(cell),
            "no figure": captioned and not draws(cell),
            "checks not folded": is_only_checks(cell) and "hide-cell" not in tags(cell),
            "prints True or False": re.search(r"\b(True|False)$", printed(cell), re.MULTILINE),
            "no solution": cell.source.startswith("**Exercise") and not solved,
            "no answer": "solution" in tags(cell) and not (cell.outputs or "assert" in cell.source),
            "no explanation": "solution" in tags(cell) and not re.search(EXPLANATION, cell.source),
            "calls a chapter a notebook": re.search(r"[Nn]otebook \d", cell.source),
        }
        found += [(number, lapse) for lapse, broken in rules.items() if broken]
    return found


@each_notebook
def test_a_chapter_keeps_the_conventions(path):
    assert lapses(cells(path)) == []


@pytest.mark.parametrize(
    ("chapter", "expected"),
    [
        ([new_code_cell(outputs=[PICTURE]), CAPTION], []),
        ([new_code_cell(outputs=[PICTURE])], ["no caption"]),
        ([new_code_cell(), CAPTION], ["no figure"]),
        ([new_code_cell("assert a\nassert b\nassert_allclose(c, d)")], ["checks not folded"]),
        (
            [new_code_cell(outputs=[new_output("stream", text="ok: True\n")])],
            ["prints True or False"],
        ),
        ([new_markdown_cell("**Exercise 1.** Why?"), new_code_cell()], ["no solution"]),
        ([new_code_cell("1", metadata={"tags": ["solution"]})], ["no answer", "no explanation"]),
        ([new_markdown_cell("See notebook 04.")], ["calls a chapter a notebook"]),
    ],
)
def test_each_lapse_is_noticed(chapter, expected):
    assert [lapse for _, lapse in lapses(chapter)] == expected


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_ends_with_two_to_four_exercises(path):
    text = prose(cells(path))
    assert re.findall(r"^## .*", text, flags=re.MULTILINE)[-1] == "## Exercises"
    numbers = "".join(re.findall(r"^\*\*Exercise (\d)\.\*\*", text, flags=re.MULTILINE))
    assert numbers in ("12", "123", "1234")


@each_notebook
def test_a_chapter_cites_sources_that_the_bibliography_has(path):
    cited = set(re.findall(r"bibliography\.md#([\w-]+)", prose(cells(path))))
    assert cited - SOURCES - SECTIONS == set()


def test_each_source_in_the_bibliography_is_cited():
    text = "\n".join(prose(cells(path)) for path in NOTEBOOKS)
    text += SYLLABUS + (FOLDER / "projects.md").read_text(encoding="utf-8")
    assert SOURCES - set(re.findall(r"bibliography\.md#([\w-]+)", text)) == set()


def test_the_chapters_are_numbered_in_order_and_the_syllabus_lists_them():
    for number, path in enumerate(CHAPTERS, start=1):
        assert path.name.startswith(f"{number:02}_")
        assert cells(path)[0].source.startswith(f"# {number}. ")
        assert re.search(rf"\[{number}\. [^]]+\]\({path.name}\)", SYLLABUS)


def test_the_hours_of_the_syllabus_add_up():
    hours = re.findall(r"\| (\d+) \| (\d+) \|$", SYLLABUS, flags=re.MULTILINE)
    lectures, study = (sum(map(int, column)) for column in zip(*hours, strict=True))
    assert len(hours) == len(CHAPTERS)
    assert f"| **{lectures}** | **{study}** |" in SYLLABUS


def test_the_first_page_runs_the_whole_method_in_about_sixty_lines_without_the_package():
    page = cells(FIRST_PAGE)
    method = [cell.source for cell in page if "whole-method" in tags(cell)]
    lines = [line for source in method for line in source.splitlines() if line]
    assert 50 <= len(lines) <= 65
    assert [line for line in lines if "kdml" in line] == [
        'table, disease = kdml.datasets.load("heart")'
    ]
