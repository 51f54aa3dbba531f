"""Take up each notebook's invitations to change a setting, and fail if a cell then fails.

An invitation is a line such as ``h = 0.5  # try 0.05 or 5``. Like a reader, we run the notebook
with the first suggestions, go back to the first invitation, and run on with the next ones.
"""

import argparse
import re
import sys
from pathlib import Path

import nbformat
import papermill
from nbformat.v4 import new_code_cell, new_notebook

FOLDER = Path(__file__).resolve().parent.parent / "notebooks"
INVITATION = re.compile(r"^(\w+) = .+  # try (.+)$", re.MULTILINE)


def changed(source: str, turn: int) -> str:
    """Return a cell's code with each invitation's suggestion of this turn, or else its last."""

    def accept(invitation: re.Match[str]) -> str:
        suggestions = invitation[2].split(" or ")
        return f"{invitation[1]} = {suggestions[min(turn, len(suggestions) - 1)]}"

    return INVITATION.sub(accept, source)


def session(notebook: nbformat.NotebookNode) -> list[str]:
    """Return the cells that the reader runs, in order. There are none if nothing is invited."""
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    inviting = [number for number, source in enumerate(sources) if INVITATION.search(source)]
    if not inviting:
        return []
    n_turns = max(len(line.split(" or ")) for _, line in INVITATION.findall("\n".join(sources)))
    again = sources[inviting[0] :]
    return sources[: inviting[0]] + [changed(s, turn) for turn in range(n_turns) for s in again]


def fault(path: Path) -> str | None:
    """Return the failure, if there is one, that a reader meets who makes the changes."""
    notebook = nbformat.read(path, as_version=4)
    cells = [new_code_cell(source) for source in session(notebook)]
    if not cells:
        return None
    print(f"Changing {path.name}", flush=True)
    reading = new_notebook(cells=cells, metadata=notebook.metadata)
    try:
        papermill.execute_notebook(
            reading, None, kernel_name="python3", cwd=path.parent, progress_bar=False
        )
    except papermill.PapermillExecutionError as error:
        return f"{path.name}: after a change, {error.ename} {error.evalue} in\n{error.source}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path)
    every = sorted([*FOLDER.glob("*.ipynb"), *FOLDER.glob("guide/*.ipynb")])
    faults = list(filter(None, map(fault, parser.parse_args().notebooks or every)))
    print(*faults, f"{len(faults)} notebooks fail after a change", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
