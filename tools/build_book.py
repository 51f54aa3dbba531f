"""Build the HTML book in ``build/book`` from the stored notebooks and the manual. No cell is run.

The sources are laid out as in the repository, so that the same relative links work in both.
"""

import re
import shutil
import sys
from itertools import chain, pairwise
from pathlib import Path
from urllib.parse import unquote

import nbformat
from myst_parser.mdit_to_docutils.base import default_slugify
from sphinx.cmd.build import build_main

from tools import book_reference
from tools.run_notebooks import SOLUTION_COVER

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "build" / "book-source"
BOOK = ROOT / "build" / "book"
SETTINGS = ROOT / "tools" / "book"
FIRST_PAGE = Path("notebooks/00_start_here.ipynb")
# The parts of the table of contents, each with its pages in order.
PARTS = {
    "": ["notebooks/syllabus.md"],
    "I. The method": ["notebooks/0[1-5]_*.ipynb"],
    "II. The reproduction": ["notebooks/0[6-8]_*.ipynb"],
    "III. What holds in general": ["notebooks/09_*.ipynb", "notebooks/1[01]_*.ipynb"],
    "IV. Further": ["notebooks/1[2-4]_*.ipynb"],
    "Appendices": [
        "notebooks/your_own_method.ipynb",
        "notebooks/projects.md",
        "notebooks/notation.md",
        "notebooks/bibliography.md",
    ],
    "Guide to the case models": [
        "notebooks/guide/your_own_table.ipynb",
        "notebooks/guide/classifier.ipynb",
        "notebooks/guide/amounts.ipynb",
    ],
    "The manual": ["README.md", "docs/*.md"],
    "Data and measurements": ["data/README.md", "results/**/*.md"],
}
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")
ANCHOR = re.compile(r"(\]\((?!\w+:)[^)#\s]*#)([^)\s]+)")
# A paragraph that opens with these words in bold gets this class in book.css.
PARAGRAPHS = {
    r"Figure\.": "figure-caption",
    r"Departure from the paper\.": "departure",
    r"Exercise \d+\.": "exercise",
}
PICTURES = {"image/png", "image/gif"}
# What a folded cell is said to hold, by the first of these tags that it has.
FOLDS = {"solution": "the solution", "hide-cell": "the checks", "hide-input": "the code"}


def parts() -> dict[str, list[Path]]:
    """Return each part's pages, relative to the root of the repository."""
    pages = {
        part: [path.relative_to(ROOT) for glob in globs for path in sorted(ROOT.glob(glob))]
        for part, globs in PARTS.items()
    }
    # The README ends with a table of the manual's pages, in the order in which to read them.
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages["The manual"][1:] = sorted(
        pages["The manual"][1:], key=lambda page: readme.rfind(page.as_posix())
    )
    return pages


def contents() -> str:
    """Return the table of contents, which the first page holds and the sidebar shows."""
    entries = {part: [f"/{page.as_posix()}" for page in pages] for part, pages in parts().items()}
    entries[""].insert(0, "The findings <self>")
    entries["API reference"] = [f"/api/{module}.rst" for module in book_reference.MODULES]
    text = ""
    for part, names in entries.items():
        caption = f":caption: {part}\n" if part else ""
        text += f"\n```{{toctree}}\n{caption}:hidden:\n\n" + "\n".join(names) + "\n```\n"
    return text


def with_our_anchors(text: str) -> str:
    """Respell the links to headings, from JupyterLab's ``#The-ID-column`` to Sphinx's."""
    return ANCHOR.sub(lambda link: link[1] + default_slugify(unquote(link[2])), text)


def dress(notebook: nbformat.NotebookNode) -> None:
    """Name the folded cells, describe each picture by its caption, and mark special paragraphs."""
    for cell, following in pairwise(notebook.cells):
        if following.source.startswith("**Figure.**"):
            caption = following.source.removeprefix("**Figure.**").split("\n\n")[0]
            cell.metadata["mystnb"] = {"image": {"alt": " ".join(caption.split())}}
            # The picture goes last, so that no printed line parts it from its caption.
            cell.outputs.sort(key=lambda output: bool(PICTURES & output.get("data", {}).keys()))
    for cell in notebook.cells:
        cell.source = cell.source.removeprefix(SOLUTION_COVER)
        held = [words for tag, words in FOLDS.items() if tag in cell.metadata.get("tags", [])]
        if held:
            prompts = {"code_prompt_show": f"Show {held[0]}", "code_prompt_hide": f"Hide {held[0]}"}
            cell.metadata["mystnb"] = cell.metadata.get("mystnb", {}) | prompts
        if cell.cell_type == "markdown":
            for opening, name in PARAGRAPHS.items():
                start = rf"(^|\n\n)(?=\*\*{opening}\*\*)"
                cell.source = re.sub(start, rf"\1{{.{name}}}\n", cell.source)


def lay_out() -> None:
    """Copy the pages, and each file that one of them links to, and write the reference."""
    texts = {}
    linked = set()
    for page in [FIRST_PAGE, *chain(*parts().values())]:
        text = (ROOT / page).read_text(encoding="utf-8")
        linked |= {(ROOT / page.parent / link).resolve() for link in LINK.findall(text)}
        texts[page] = with_our_anchors(text)
        if page.suffix == ".ipynb":
            notebook = nbformat.reads(texts[page], as_version=4)
            dress(notebook)
            if page == FIRST_PAGE:
                notebook.cells[0].source += "\n" + contents()
            texts[page] = nbformat.writes(notebook)
    for module in book_reference.MODULES:
        texts[Path(f"api/{module}.rst")] = book_reference.page(module)

    for path in filter(Path.is_file, linked):  # Sphinx reports the links that lead nowhere
        copy = SOURCE / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if copy.suffix == ".md":  # such as the changelog, which is a page outside the contents
            copy.write_text("---\norphan: true\n---\n" + path.read_text("utf-8"), "utf-8")
        else:
            shutil.copyfile(path, copy)
    for page, text in texts.items():
        (SOURCE / page).parent.mkdir(parents=True, exist_ok=True)
        (SOURCE / page).write_text(text, encoding="utf-8")


def main() -> int:
    for folder in (SOURCE, BOOK):
        shutil.rmtree(folder, ignore_errors=True)
    lay_out()
    # Every warning, such as a link that leads nowhere, fails the build.
    options = ["-q", "-W", "-c", str(SETTINGS), "-d", str(SOURCE / "_build")]
    status = build_main([*options, str(SOURCE), str(BOOK)])
    if not status:
        print(f"Open {(BOOK / 'index.html').relative_to(ROOT)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
