"""Run notebooks through papermill, and store a notebook's outputs only if every cell succeeds.

Two run at a time. A notebook that reads a table from ``results/`` waits for the one that saves it,
and the first page, which sums up all the results, waits for every other.
"""

import argparse
import os
import re
import time
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from graphlib import TopologicalSorter
from pathlib import Path

import nbformat
import papermill

ROOT = Path(__file__).resolve().parent.parent
FIRST_PAGE = "00_start_here.ipynb"
# What JupyterLab folds away for each of the tags that the HTML book folds by.
# It reads `collapsed` for the outputs, where other front ends read `outputs_hidden`.
FOLDED = {
    "hide-input": {"jupyter": {"source_hidden": True}},
    "hide-cell": {"collapsed": True, "jupyter": {"source_hidden": True, "outputs_hidden": True}},
}
# JupyterLab shows the first line of a folded cell, so that line must not give the answer away.
SOLUTION_COVER = "# Solution (click to unfold)\n"


def joined(outputs: list[nbformat.NotebookNode]) -> list[nbformat.NotebookNode]:
    """Join neighbouring pieces of one stream, which the kernel cuts wherever its timer fell."""
    kept: list[nbformat.NotebookNode] = []
    for output in outputs:
        if kept and output.output_type == "stream" and kept[-1].get("name") == output.name:
            kept[-1].text += output.text
        else:
            kept.append(output)
    return kept


def tidy(notebook: nbformat.NotebookNode) -> None:
    """Remove the timings and machine details that papermill leaves, and fold the tagged cells."""
    notebook.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    for number, cell in enumerate(notebook.cells):
        tags = cell.metadata.get("tags", [])
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": tags} if tags else {}
        for tag in FOLDED.keys() & tags:
            cell.metadata.update(FOLDED[tag])
        if "solution" in tags:
            cell.source = SOLUTION_COVER + cell.source.removeprefix(SOLUTION_COVER)
        if cell.cell_type == "code":
            cell.outputs = joined(cell.outputs)


def run(path: Path) -> float:
    """Run one notebook in ``build/``, put the result in its place, and return the seconds."""
    print(f"Running {path.name}", flush=True)
    started = time.perf_counter()
    scratch = ROOT / "build" / "notebooks" / path.name
    scratch.parent.mkdir(parents=True, exist_ok=True)
    papermill.execute_notebook(
        path, scratch, kernel_name="python3", cwd=path.parent, progress_bar=False
    )
    notebook = nbformat.read(scratch, as_version=4)
    tidy(notebook)
    nbformat.write(notebook, scratch)
    scratch.replace(path)
    return time.perf_counter() - started


def tables(path: Path, function: str) -> set[str]:
    """Return the names that a notebook passes to one function of `experiments.results`."""
    source = "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells)
    return set(re.findall(rf'results\.{function}\(\s*"(\w+)"', source))


def prerequisites(paths: list[Path]) -> dict[Path, set[Path]]:
    """Return, for each notebook, the others among ``paths`` that must run before it."""
    saved = {path: tables(path, "save_table") for path in paths}
    read = {path: tables(path, "read_table") for path in paths}
    needs = {}
    for path in paths:
        others = set(paths) - {path}
        writers = {other for other in others if saved[other] & read[path]}
        needs[path] = others if path.name == FIRST_PAGE else writers
    return needs


def run_all(paths: list[Path], n_jobs: int) -> None:
    """Start each notebook as soon as a process is free and its prerequisites have run."""
    order = TopologicalSorter(prerequisites(paths))
    order.prepare()
    running: dict[Future[float], Path] = {}
    n_done = 0
    with ProcessPoolExecutor(min(n_jobs, len(paths))) as pool:
        while order.is_active():
            running |= {pool.submit(run, path): path for path in order.get_ready()}
            for finished in wait(running, return_when=FIRST_COMPLETED).done:
                path = running.pop(finished)
                error = finished.exception()
                if error:
                    pool.shutdown(cancel_futures=True)
                    raise SystemExit(f"{path.name} failed, and is left as it was.\n{error}")
                order.done(path)
                n_done += 1
                progress = f"[{n_done}/{len(paths)}]"
                print(f"{progress} {path.name} ran in {finished.result():.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=2, help="how many run at a time")
    arguments = parser.parse_args()
    os.environ["KDML_WRITE_RESULTS"] = "1"  # unset under nbval, which must change no file
    run_all([path.resolve() for path in arguments.notebooks], arguments.jobs)


if __name__ == "__main__":
    main()
