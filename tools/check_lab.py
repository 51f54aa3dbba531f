"""Start JupyterLab as `make lab` does, and fail unless its links, solutions and sliders work.

Every notebook's links and folds are read from its file. The browser then tries the chapters that
have a slider, and follows a link from the first page to the manual.
"""

import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import nbformat
from playwright.sync_api import Page

from tools.book_browser import new_page, slider_faults
from tools.lab import OPTIONS, ROOT
from tools.run_notebooks import SOLUTION_COVER

LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)")
HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)
COMMAND = [sys.executable, "-m", "tools.lab"]
OPEN_AND_RUN_LAST_CELL = """async (path) => {
  const panel = await jupyterapp.commands.execute("docmanager:open", { path });
  await Promise.all([panel.revealed, panel.sessionContext.ready]);
  jupyterapp.shell.activateById(panel.id);
  panel.content.activeCellIndex = panel.content.widgets.length - 1;
  await panel.content.scrollToItem(panel.content.activeCellIndex);
  await jupyterapp.commands.execute("notebook:run-cell");
}"""


def markdown(path: Path) -> str:
    """Return a page's text. That of a notebook includes what its cells show as Markdown."""
    if path.suffix != ".ipynb":
        return path.read_text(encoding="utf-8")
    texts = []
    for cell in nbformat.read(path, as_version=4).cells:
        shown = [out.get("data", {}).get("text/markdown", "") for out in cell.get("outputs", [])]
        texts += [cell.source] if cell.cell_type == "markdown" else shown
    return "\n".join(texts)


def anchors(path: Path) -> set[str]:
    """Return JupyterLab's names for a page's headings: their text, with hyphens for spaces."""
    return {re.sub("[`*]", "", text).replace(" ", "-") for text in HEADING.findall(markdown(path))}


def dead_links(path: Path, root: Path) -> Iterator[str]:
    """Yield the links of a page that a JupyterLab with this root cannot follow."""
    for name, anchor in dict.fromkeys(LINK.findall(markdown(path))):
        target = (path.parent / unquote(name)).resolve() if name else path
        if not (target.exists() and target.is_relative_to(root)):
            yield f"dead link: {name}"
        elif anchor and unquote(anchor) not in anchors(target):
            yield f"no such heading: {name}#{anchor}"


def open_solutions(path: Path) -> Iterator[str]:
    """Yield the solutions of which a notebook's file lets JupyterLab show any part."""
    for cell in nbformat.read(path, as_version=4).cells:
        if "solution" in cell.metadata.get("tags", []):
            code_folded = cell.metadata.get("jupyter", {}).get("source_hidden")
            output_folded = cell.metadata.get("collapsed")
            if not (code_folded and output_folded and cell.source.startswith(SOLUTION_COVER)):
                yield f"the solution in {cell.id} is open"


@contextmanager
def started(command: list[str], page: Page) -> Iterator[None]:
    """Run JupyterLab with a new reader's settings, and open it in the browser."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex()
    options = ["--no-browser", "--allow-root", "--expose-app-in-browser", f"--port={port}"]
    options.append("--ServerApp.port_retries=0")
    options.append("--LabApp.extension_manager=readonly")  # which asks no registry for its list
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this, JupyterLab would save what the check does to the chapters.
        documents = Path(home, "lab/user-settings/@jupyterlab/docmanager-extension")
        documents.mkdir(parents=True)
        (documents / "plugin.jupyterlab-settings").write_text('{"autosave": false}')
        settings = {"JUPYTER_CONFIG_DIR": home, "JUPYTER_DATA_DIR": home, "JUPYTER_TOKEN": token}
        log = Path(home, "log")
        with log.open("wb") as file:
            server = subprocess.Popen(
                [*command, *options], cwd=ROOT, env=os.environ | settings, stderr=file
            )
        try:
            while f":{port}/" not in log.read_text(encoding="utf-8"):  # until it gives its address
                if server.poll() is not None:
                    raise SystemExit(log.read_text(encoding="utf-8"))
                time.sleep(0.2)
            page.goto(f"http://127.0.0.1:{port}/?token={token}")
            yield
        finally:
            server.terminate()
            server.wait()


def first_page_faults(page: Page) -> Iterator[str]:
    """Follow the first page's first link to the manual, which must open as a page to read."""
    link = page.locator(".jp-Notebook a", has_text="the manual").first
    link.click()
    page.wait_for_selector(".jp-MarkdownViewer h1, .jp-FileEditor, .jp-Dialog")
    if not page.locator(".jp-MarkdownViewer").count():
        yield "a link to the manual does not open it for reading"


def chapter_faults(page: Page, name: str) -> Iterator[str]:
    """Open a chapter, try its sliders, and look at its solutions after one of them has run."""
    page.evaluate(OPEN_AND_RUN_LAST_CELL, name)
    notebook = page.locator(".jp-Notebook:visible")
    solutions = notebook.locator('.jp-Cell:has(h2:has-text("Exercises")) ~ .jp-CodeCell')
    # The cell lacks the chapter's variables, but an error is unfolded like any other output.
    solutions.last.locator(".jp-OutputArea-output", has_text="NameError").wait_for(state="attached")
    for solution in solutions.all():
        if solution.locator(".jp-Editor:visible, .jp-OutputArea-output:visible").count():
            yield "a solution is open"
    solutions.last.locator(".jp-InputPlaceholder .jp-Placeholder-content").click()
    solutions.last.locator(".jp-OutputArea-output").wait_for()  # a click opens it
    notebook.locator(".slider").wait_for(state="attached")
    yield from slider_faults(notebook.locator(".slider"))


def check() -> list[str]:
    """Return the faults that a reader would meet in `make lab`."""
    root = Path(str(OPTIONS["ServerApp.root_dir"]))
    notebooks = sorted([*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("notebooks/guide/*.ipynb")])
    faults = []
    for path in [*notebooks, *sorted(ROOT.glob("notebooks/*.md"))]:
        faults += [f"{path.name}: {fault}" for fault in dead_links(path, root)]
    for path in notebooks:
        faults += [f"{path.name}: {fault}" for fault in open_solutions(path)]
    with new_page() as page, started(COMMAND, page):
        faults += first_page_faults(page)
        for path in notebooks:
            if "experiments.slider" in path.read_text(encoding="utf-8"):
                name = path.relative_to(root).as_posix()
                faults += [f"{path.name}: {fault}" for fault in chapter_faults(page, name)]
    return faults


def main() -> int:
    faults = check()
    print(*faults, f"{len(faults)} faults in JupyterLab", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
