"""Run notebooks through papermill, and store their outputs only if every cell succeeds."""

import os
import sys
from pathlib import Path

import nbformat
import papermill

ROOT = Path(__file__).resolve().parent.parent


def joined(outputs: list[nbformat.NotebookNode]) -> list[nbformat.NotebookNode]:
    """Join neighbouring pieces of one stream, which the kernel cuts wherever its timer fell."""
    kept: list[nbformat.NotebookNode] = []
    for output in outputs:
        if kept and output.output_type == "stream" and kept[-1].get("name") == output.name:
            kept[-1].text += output.text
        else:
            kept.append(output)
    return kept


def run(path: Path) -> None:
    """Run one notebook in ``build/``, then copy it back without timings or machine details."""
    scratch = ROOT / "build" / "notebooks" / path.name
    scratch.parent.mkdir(parents=True, exist_ok=True)
    papermill.execute_notebook(
        path, scratch, kernel_name="python3", cwd=path.parent, progress_bar={"desc": path.stem}
    )
    notebook = nbformat.read(scratch, as_version=4)
    notebook.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":
            # A slider is live only: stored, it would show as a dead widget.
            live = "remove-cell" in cell.metadata.get("tags", [])
            cell.outputs = [] if live else joined(cell.outputs)
    nbformat.write(notebook, scratch)
    scratch.replace(path)


if __name__ == "__main__":
    os.environ["KDML_WRITE_RESULTS"] = "1"  # unset under nbval, which must change no file
    for name in sys.argv[1:]:
        run(Path(name).resolve())
