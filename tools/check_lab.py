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
def started(command: list[str], page: Page) -> Iterator[str]:
    """Run JupyterLab with a new reader's settings, log the browser in, and give the address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex()
    options = ["--no-browser", "--allow-root", f"--port={port}", "--ServerApp.port_retries=0"]
    options.append("--LabApp.extension_manager=readonly")  # which asks no registry for its list
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        settings = {"JUPYTER_CONFIG_DIR": home, "JUPYTER_DATA_DIR": home, "JUPYTER_TOKEN": token}
        with open(Path(home) / "log", "w+", encoding="utf-8") as log:
            server = subprocess.Popen(
                [*command, *options], cwd=ROOT, env=os.environ | settings, stderr=log
            )
            try:
                while "is running at" not in Path(log.name).read_text(encoding="utf-8"):
                    if server.poll() is not None:
                        raise SystemExit(Path(log.name).read_text(encoding="utf-8"))
                    page.wait_for_timeout(200)
                page.set_extra_http_headers({"Authorization": f"token {token}"})
                page.goto(f"http://127.0.0.1:{port}/?token={token}")
                yield f"http://127.0.0.1:{port}"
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


def chapter_faults(page: Page) -> Iterator[str]:
    """Try the open chapter's sliders, and look at its solutions before and after they have run."""
    notebook = page.locator(".jp-Notebook:visible")
    solutions = notebook.locator('.jp-Cell:has(h2:has-text("Exercises")) ~ .jp-CodeCell')
    solutions.last.locator(".jp-InputPlaceholder").scroll_into_view_if_needed()
    for slider in notebook.locator(".slider").all():
        yield from slider_faults(slider)
    # Running a cell unfolds its output, whatever that is. Here it lacks the chapter's variables.
    solutions.last.locator(".jp-Cell-inputWrapper .jp-Placeholder-prompt").click()
    solutions.last.locator(".jp-Cell-inputCollapser").click()
    page.wait_for_selector(".jp-Notebook-ExecutionIndicator[data-status=idle]:visible")
    page.keyboard.press("Control+Enter")
    solutions.last.locator(".jp-OutputArea-output", has_text="NameError").wait_for(state="attached")
    for solution in solutions.all():
        if solution.inner_text().strip() != SOLUTION_COVER.strip():
            yield f"a solution shows: {solution.inner_text().strip()[:60]!r}"


def check() -> list[str]:
    """Return the faults that a reader would meet in `make lab`."""
    root = Path(str(OPTIONS["ServerApp.root_dir"]))
    notebooks = sorted([*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("notebooks/guide/*.ipynb")])
    faults = []
    for path in [*notebooks, *sorted(ROOT.glob("notebooks/*.md"))]:
        faults += [f"{path.name}: {fault}" for fault in dead_links(path, root)]
    for path in notebooks:
        faults += [f"{path.name}: {fault}" for fault in open_solutions(path)]
    with new_page() as page, started(COMMAND, page) as address:
        faults += first_page_faults(page)
        for path in notebooks:
            if "experiments.slider" in path.read_text(encoding="utf-8"):
                page.goto(f"{address}/lab/tree/{path.relative_to(root).as_posix()}?reset")
                faults += [f"{path.name}: {fault}" for fault in chapter_faults(page)]
    return faults


def main() -> int:
    faults = check()
    print(*faults, f"{len(faults)} faults in JupyterLab", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
