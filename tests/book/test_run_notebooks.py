"""The runner keeps a failed notebook as it was, and runs a table's writer before its reader."""

import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

sys.path.insert(0, str(Path(__file__).parents[2]))

from tools import run_notebooks

FOLDER = Path(__file__).parents[2] / "notebooks"


def write(path, source, tags=()):
    metadata = {"language_info": {"name": "python"}}
    cell = new_code_cell(source, metadata={"tags": list(tags)})
    nbformat.write(new_notebook(cells=[cell], metadata=metadata), path)
    return path


def test_a_reader_waits_for_its_table_and_a_failure_changes_nothing(tmp_path, capsys):
    # The comments stand for the calls by which the runner knows who needs whom.
    writing = 'import time; time.sleep(1); open("t", "w").write("7")  # results.save_table("t")'
    reading = 'print(open("t").read())  # results.read_table("t"), results.save_table("u")'
    writer = write(tmp_path / "writer.ipynb", writing)
    reader = write(tmp_path / "reader.ipynb", reading, tags=["hide-cell"])
    failing = write(tmp_path / "failing.ipynb", '1 / 0  # results.read_table("u")')
    before = failing.read_bytes()
    with pytest.raises(SystemExit, match=r"(?s)failing.ipynb failed.*ZeroDivisionError"):
        run_notebooks.run_all([failing, reader, writer], n_jobs=2)
    (cell,) = nbformat.read(reader, as_version=4).cells
    assert cell.outputs[0].text == "7\n"
    assert cell.metadata["jupyter"] == {"source_hidden": True, "outputs_hidden": True}
    assert failing.read_bytes() == before
    assert "[2/3] reader.ipynb ran" in capsys.readouterr().out


def test_the_verdicts_wait_for_their_evidence_and_the_first_page_for_everything():
    first_page, *others = sorted(FOLDER.glob("*.ipynb"))
    needs = run_notebooks.prerequisites([first_page, *others])
    assert needs[first_page] == set(others)
    assert FOLDER / "04_bandwidths.ipynb" in needs[FOLDER / "11_verdicts.ipynb"]
    assert needs[FOLDER / "01_neighbours.ipynb"] == set()
