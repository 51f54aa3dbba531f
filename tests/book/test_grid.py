"""The grid resumes, never reuses a stale fold, and gives the same results wherever it runs."""

import importlib
import sys
from functools import partial
from importlib import metadata

import numpy as np
import pytest
from distributed import LocalCluster
from pandas.testing import assert_frame_equal

from experiments import grid, results
from experiments.__main__ import workers
from experiments.grid import Grid
from kdml.study.digest import library_digest
from kdml.study.splits import cells, two_rows

CELLS = cells(["wine"], ["1", "3"], ["5-fold"], repeats=2)

# Each call leaves a mark. A file named "interrupt" or "die" acts once, on the eighth cell.
EXPERIMENT = """
import os
import time
from pathlib import Path

import numba
from threadpoolctl import threadpool_info

from kdml.study.knn import KNN
from kdml.study.splits import held_out_error

HERE = Path(__file__).parent
SCALE = 1


def compute(cell):
    if cell[1:] == ("1", "5-fold", 1, 2):
        if (HERE / "interrupt").exists():
            (HERE / "interrupt").unlink()
            raise KeyboardInterrupt
        if (HERE / "die").exists():
            (HERE / "die").rename(HERE / f"died-{os.getpid()}")
            os._exit(1)
    with (HERE / "calls").open("a") as calls:
        calls.write(f"{os.getpid()}\\n")
    threads = [numba.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())]
    error = held_out_error(KNN(int(cell.method)), cell)
    return {"error": SCALE * error, "threads": max(threads), "seconds": time.time() % 1}
"""


class Study:
    """A small experiment in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.name = f"experiment_{folder.name}"
        self.file = folder / f"{self.name}.py"
        self.file.write_text(EXPERIMENT)
        self.input = folder / "input"
        self.input.write_text("first")

    def grid(self, cells=CELLS):
        """Import the experiment afresh, as a new run would."""
        sys.modules.pop(self.name, None)
        importlib.invalidate_caches()
        library_digest.cache_clear()
        compute = importlib.import_module(self.name).compute
        return Grid("toy", compute, cells, [self.file, self.input])

    def calls(self):
        """Return the process id of each cell computed since the last look."""
        path = self.folder / "calls"
        found = [int(pid) for pid in path.read_text().split()] if path.exists() else []
        path.unlink(missing_ok=True)
        return found

    def forget(self):
        for path in grid.CACHE.iterdir():
            path.unlink()
        self.calls()


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(grid, "CACHE", tmp_path / "store")
    monkeypatch.setattr(results, "RESULTS", tmp_path / "results")
    yield Study(tmp_path)
    library_digest.cache_clear()


def assert_same(a, b):
    assert_frame_equal(a.drop(columns="seconds"), b.drop(columns="seconds"), check_exact=True)


def test_an_interrupted_run_resumes_and_loses_nothing(study):
    (study.folder / "interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        study.grid().run(n_jobs=1)
    assert len(study.calls()) == 7
    assert not (results.RESULTS / "toy_folds.csv").exists()
    resumed = study.grid().run(n_jobs=1)
    assert len(study.calls()) == len(CELLS) - 7
    study.forget()
    assert_same(resumed, study.grid().run(n_jobs=1))


def test_folds_are_reused_until_a_setting_or_an_input_changes(study):
    first = study.grid(CELLS[:2]).run(n_jobs=1)
    study.calls()
    study.grid(CELLS[:2]).run(n_jobs=1)
    assert len(study.calls()) == 0
    study.input.write_text("second")
    study.grid(CELLS[:2]).run(n_jobs=1)
    assert len(study.calls()) == 2
    study.file.write_text(EXPERIMENT.replace("SCALE = 1", "SCALE = 1000"))
    changed = study.grid(CELLS[:2]).run(n_jobs=1)
    assert changed["error"].tolist() == pytest.approx(1000 * first["error"])


def test_settings_hidden_from_the_digest_are_refused(study):
    for compute in (lambda cell: {}, partial(study.grid().compute)):
        with pytest.raises(TypeError, match="top of a module"):
            Grid("toy", compute, CELLS)


def test_check_fails_on_a_changed_or_missing_fold(study):
    toy = study.grid(CELLS[:3])
    folds = toy.run(n_jobs=1)
    assert toy.check(CELLS[:3]) == 3
    folds.loc[1, "error"] += 0.01
    results.write_table("toy_folds", folds)
    with pytest.raises(AssertionError, match="stale.*fold=1.*error"):
        toy.check(CELLS[:3])
    results.write_table("toy_folds", folds[:2])
    with pytest.raises(AssertionError, match="other cells"):
        toy.read()


def test_check_lets_a_few_folds_move_a_little(study):
    toy = study.grid(CELLS[:4])
    folds = toy.run(n_jobs=1)

    def check(*rows):  # each of these folds tests 35 or 36 rows
        results.write_table("toy_folds", folds.assign(error=folds["error"] + np.r_[rows] / 0.36))
        return toy.check(CELLS[:4], atol=two_rows, exact=0.75)

    assert check(2, 0, 0, 0) == 4
    with pytest.raises(AssertionError, match="fold=0.*error"):
        check(3, 0, 0, 0)
    with pytest.raises(AssertionError, match="2 of 4 folds have moved"):
        check(1, 0, 0, 1)


def test_reading_ignores_the_digest(study):
    folds = study.grid(CELLS[:2]).run(n_jobs=1)
    study.forget()
    study.file.write_text(EXPERIMENT + "UNUSED = 1\n")
    assert_same(study.grid(CELLS[:2]).read(), folds)
    assert study.calls() == []


def test_timings_are_kept_apart_so_that_a_rerun_leaves_the_errors_file_alone(study):
    first = study.grid(CELLS[:2]).run(n_jobs=1)
    before = (results.RESULTS / "toy_folds.csv").read_text()
    study.forget()
    study.grid(CELLS[:2]).run(n_jobs=1)
    assert (results.RESULTS / "toy_folds.csv").read_text() == before
    assert "seconds" not in before
    assert first["seconds"].tolist() != results.read_table("timings/toy")["seconds"].tolist()


def test_a_failing_cell_is_named(study):
    with pytest.raises(RuntimeError, match="'many' failed on the table 'wine', in fold 0.*ValueE"):
        study.grid(cells(["wine"], ["many"])).run(n_jobs=1)


def test_notebooks_write_only_when_asked(study, monkeypatch):
    folds = study.grid(CELLS[:1]).run(n_jobs=1)
    monkeypatch.delenv("KDML_WRITE_RESULTS", raising=False)
    results.save_table("summary", folds)
    with pytest.raises(FileNotFoundError, match="make reproduce"):
        results.read_table("summary")
    monkeypatch.setenv("KDML_WRITE_RESULTS", "1")
    results.save_table("summary", folds)
    assert len(results.read_table("summary")) == 1


def test_local_processes_give_the_serial_results_on_one_thread(study):
    serial = study.grid().run(n_jobs=1)
    (here,) = set(study.calls())
    study.forget()
    assert_same(study.grid().run(n_jobs=2), serial)
    assert here not in study.calls()
    assert set(serial["threads"]) == {1}

    # joblib keeps its workers, and with them the code that they imported before this edit.
    study.file.write_text(EXPERIMENT.replace("SCALE = 1", "SCALE = 1000"))
    with pytest.raises(RuntimeError, match="worker has other code"):
        study.grid().run(n_jobs=2)


def test_dask_gives_the_serial_results_even_if_a_worker_dies(study):
    serial = study.grid().run(n_jobs=1)
    (here,) = set(study.calls())
    with (
        LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            local_directory=study.folder,
        ) as cluster,
        workers(-1, cluster.scheduler_address),
    ):
        pids = {nanny.pid for nanny in cluster.workers.values()}
        study.forget()
        assert_same(study.grid().run(), serial)
        assert set(study.calls()) == pids and here not in pids

        study.forget()
        (study.folder / "die").touch()
        assert_same(study.grid().run(), serial)
        assert sum((study.folder / f"died-{pid}").exists() for pid in pids) == 1


@pytest.mark.parametrize("library", ["numba", "scikit-learn", "numpy"])
def test_other_library_versions_compute_again(study, library, monkeypatch):
    study.grid(CELLS[:1]).run(n_jobs=1)
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0" if name == library else real(name))
    study.grid(CELLS[:1]).run(n_jobs=1)
    assert len(study.calls()) == 2


def test_a_selection_computes_its_cells_and_the_missing_ones_only(study):
    first = study.grid(CELLS[:12]).run(n_jobs=1)
    study.calls()
    study.file.write_text(EXPERIMENT.replace("SCALE = 1", "SCALE = 1000"))
    token = grid.SELECTION.set(grid.Selection(methods=["3"]))
    try:
        second = study.grid(CELLS[1:13]).run(n_jobs=1)
    finally:
        grid.SELECTION.reset(token)
    assert len(study.calls()) == 3
    assert second["error"][:9].tolist() == first["error"][1:10].tolist()
    assert second["error"][9:11].tolist() == pytest.approx(1000 * first["error"][10:])
