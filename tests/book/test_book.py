"""The HTML book: its parts, its folds, its sliders, and its checker in a real browser."""

import shutil
import socket
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

sys.path.insert(0, str(Path(__file__).parents[2]))

from tools import book_reference, build_book, check_book

needs_chromium = pytest.mark.skipif(not check_book.browser(), reason="Chromium is not installed")
# Move a slider to each of its positions, and leave a mark for each picture that is then visible.
DRAG = """<script>
const handle = document.querySelector(".slider input");
for (let place = 0; place <= handle.max; place++) {
  handle.value = place;
  handle.dispatchEvent(new Event("input"));
  document.querySelectorAll(".slider img").forEach((picture, shown) => {
    if (picture.checkVisibility()) document.write(`<p id="${place} shows ${shown}"></p>`);
  });
}
</script>"""


@needs_chromium
def test_each_fault_of_a_page_is_found_and_a_sound_page_passes(tmp_path):
    shutil.copy(build_book.mathjax(), tmp_path / "mathjax.js")
    settings = f"<script>MathJax = {build_book.SETTINGS['mathjax3_config']}</script>"
    head = f'<!doctype html>{settings}<script src="mathjax.js"></script>'
    (tmp_path / "good.html").write_text(head + r'<p id="here">\(x^2\) <a href="#here">a</a></p>')
    with socket.create_server(("127.0.0.1", 0)) as server:
        outside = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        body = r"\(\nosuchmacro\) <p>$x^2$</p>" + f'<img src="{outside}">'
        body += '<a href="gone.html">a</a> <a href="good.html#gone">b</a>'
        (tmp_path / "bad.html").write_text(head + body)
        faults, pages, formulas = check_book.check(tmp_path)
    assert (pages, formulas) == (2, 2)
    assert faults == [
        r"bad.html: formula failed: Undefined control sequence \nosuchmacro",
        "bad.html: formula not typeset: $x^2$",
        f"bad.html: fetched from outside: {outside}",
        "bad.html: broken link: gone.html",
        "bad.html: broken link: good.html#gone",
    ]


def test_an_empty_book_does_not_pass(tmp_path):
    assert check_book.check(tmp_path)[0]


@needs_chromium
@pytest.mark.parametrize("name", ["02_features", "04_sdp"])
def test_a_stored_slider_shows_one_picture_at_each_position(name, tmp_path):
    cells = nbformat.read(build_book.ROOT / "notebooks" / f"{name}.ipynb", as_version=4).cells
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    (html,) = (data["text/html"] for data in outputs if "slider" in data.get("text/html", ""))
    (tmp_path / "page.html").write_text(f"<!doctype html>{html}{DRAG}", encoding="utf-8")
    dragged, _ = check_book.open_page(tmp_path / "page.html")
    page = check_book.Page(dragged)
    positions = range(html.count("<img"))
    assert page.ids - {""} == {f"{place} shows {place}" for place in positions}
    assert len(set(page.links)) == len(positions)  # no two pictures are the same


def test_each_chapter_is_in_one_part_and_in_order():
    pages = [page for pages in build_book.parts().values() for page in pages]
    chapters = [build_book.ROOT / page for page in pages if page.suffix == ".ipynb"]
    assert chapters == sorted((build_book.ROOT / "notebooks").glob("*.ipynb"))


def test_folds_are_named_and_captions_are_marked():
    cells = [
        new_code_cell("draw()", metadata={"tags": ["hide-input"]}),
        new_markdown_cell("**Figure.** Two\nrows.\n\nMore.\n\n**Exercise 1.** Why?"),
        new_code_cell("answer()", metadata={"tags": ["hide-cell", "solution"]}),
    ]
    notebook = new_notebook(cells=cells)
    build_book.dress(notebook)
    figure, text, solution = notebook.cells
    assert figure.metadata.mystnb["image"] == {"alt": "Two rows."}
    assert figure.metadata.mystnb["code_prompt_show"] == "Show the code"
    assert solution.metadata.mystnb["code_prompt_show"] == "Show the solution"
    assert text.source == (
        "{.figure-caption}\n**Figure.** Two\nrows.\n\nMore.\n\n{.exercise}\n**Exercise 1.** Why?"
    )


def test_the_reference_has_our_methods_and_not_those_of_scikit_learn():
    entry = book_reference.entry("kdml", "KDMLClassifier")
    members = set(entry.split(":members: ")[1].split(", "))
    assert members >= {"fit", "predict", "similar", "explain"}
    assert not members & {"get_params", "set_score_request"}
