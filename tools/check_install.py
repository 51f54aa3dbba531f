"""Install kdml in clean environments outside the checkout, and use it there.

By default: build the wheel, install it with the pinned dependencies, and use each command.
With --matrix: install the last commit from a git URL, under each supported Python with the oldest
and the newest dependencies that pyproject.toml allows. At the matrix's two ends, run the
estimators' tests as well.
"""

import argparse
import csv
import io
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
import zipfile
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]
PYTHONS = ["3.11", "3.12", "3.13"]
AGES = {"oldest": "lowest-direct", "newest": "highest"}
# The tests run at the two ends of the matrix: the oldest and the newest scikit-learn.
ENDS = [(PYTHONS[0], "oldest"), (PYTHONS[-1], "newest")]
TESTS = [
    *("scikit_learn", "lmnn", "density_features", "kdml", "itml", "classifier_inputs"),
    *("regressor", "table", "explanations", "trust", "living_cases", "model_file"),
    *("saved_estimators", "reading", "untidy_files"),
]
BOOK_ONLY = ["experiments/", "printed/", "orl_"]
# kdml reads workbooks without openpyxl, but the checks need it to write them.
WORKBOOK_WRITER = "openpyxl"
TEST_TOOLS = ["pytest", "hypothesis", WORKBOOK_WRITER]
# scikit-learn 1.6 does not recognise a polars 2 table, with or without kdml.
POLARS = {"oldest": "polars<2", "newest": "polars"}

MAKE_TABLES = """
import importlib, pkgutil, sys, kdml
assert kdml.__file__.startswith(sys.prefix), kdml.__file__
for module in pkgutil.walk_packages(kdml.__path__, "kdml."):
    importlib.import_module(module.name)
for name in kdml.datasets.names():
    X, y = kdml.datasets.load(name)
    assert len(X) == len(y) > 100, name
X, y = kdml.datasets.load("penguins")
table = X.assign(species=y).rename_axis("bird").reset_index()
table[::4].to_csv("past.csv", index=False, sep=";", decimal=",", encoding="utf-16")
table[::8].to_excel("past.xlsx", index=False)
table[1::4].to_parquet("new.parquet", index=False)
table[1::4].to_csv("new.csv", index=False)
"""
STUDY = """
from sklearn.preprocessing import StandardScaler
import kdml
chosen = kdml.study.methods() | {"scaled": StandardScaler()}
folds = kdml.study.compare(chosen, {"wine": kdml.datasets.load("wine")})
errors = folds.groupby("method")["error"].mean()
assert max(errors["scaled"], errors["LMNN"]) < errors["Euclidean"] / 2, errors
"""
VERSIONS = """
from importlib.metadata import version
print(*(f"{name} {version(name)}" for name in ("numpy", "pandas", "scikit-learn", "numba")))
"""


def run(*command: object, cwd: Path) -> str:
    """Return a command's output, or raise with all that it printed."""
    words = [str(word) for word in command]
    # The first would let the checkout in; the second would compile every import again each run.
    unset = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)}\n{done.stdout}{done.stderr}")
    return done.stdout


def find_python(version: str) -> str:
    """Return an interpreter from pyenv; else the bare version, for uv to find or fetch."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    return str(max(pyenv.glob(f"versions/{version}.*/bin/python"), default=version))


def make_environment(folder: Path, python: str, *installs: Sequence[object]) -> Path:
    """Make a virtual environment in `folder`, and return the folder of its programs."""
    run(*UV, "venv", "--python", python, "env", cwd=folder)
    for arguments in installs:
        run(*UV, "pip", "install", "--python", "env", *arguments, cwd=folder)
    return folder / "env" / ("Scripts" if os.name == "nt" else "bin")


def use(programs: Path, folder: Path) -> None:
    """Run a study and each command as a user would, and check their answers."""
    run(programs / "python", "-c", MAKE_TABLES, cwd=folder)
    run(programs / "python", "-c", STUDY, cwd=folder)

    def kdml(line: str) -> str:
        return run(programs / "kdml", *line.split(), cwd=folder)

    assert "forest" in kdml("evaluate past.xlsx --target species --id bird").lower()
    kdml("fit past.csv --target species --id bird -o birds.kdml")
    answers = list(csv.DictReader(io.StringIO(kdml("predict birds.kdml new.parquet"))))
    truth = list(csv.DictReader((folder / "new.csv").read_text().splitlines()))
    right = sum(a["prediction"] == t["species"] for a, t in zip(answers, truth, strict=True))
    assert right > 0.9 * len(truth), f"only {right} of {len(truth)} predictions are right"
    assert "Gentoo" in kdml("similar birds.kdml new.csv -k 2")
    assert "species" in kdml("info birds.kdml")
    kdml("report past.xlsx --target species --id bird -o report.html")
    assert "<img" in (folder / "report.html").read_text(encoding="utf-8")

    kdml("fit past.csv --target body_mass_g --task amounts --id bird -o mass.kdml")
    kdml("report mass.kdml new.csv -o review.html")
    assert "flipper_length_mm" in (folder / "review.html").read_text(encoding="utf-8")
    assert "species" in kdml("why mass.kdml new.csv")
    kdml("remove birds.kdml 0")
    kdml("add birds.kdml new.csv")
    kdml("audit birds.kdml")


def check_wheel(folder: Path) -> None:
    """Build the wheel, look at what it holds, and use it with the pinned dependencies."""
    # uv builds the wheel from the source distribution, which checks that as well.
    run(*UV, "build", "--out-dir", "dist", ROOT, cwd=folder)
    (wheel,) = folder.glob("dist/*.whl")
    members = zipfile.ZipFile(wheel).namelist()
    assert "kdml/py.typed" in members
    assert not [name for name in members if any(word in name for word in BOOK_ONLY)]
    shutil.copy(ROOT / "constraints.txt", folder)
    pinned = [f"{wheel}[parquet]", WORKBOOK_WRITER, "-c", "constraints.txt"]
    programs = make_environment(folder, sys.executable, pinned)
    use(programs, folder)
    print(f"{wheel.name} ({wheel.stat().st_size / 1e6:.1f} MB): passed")


def check_commit(folder: Path, version: str, age: str) -> None:
    """Install the last commit under one Python, with the oldest or newest dependencies."""
    run("git", "clone", "--quiet", ROOT, "clone", cwd=folder)
    needs = ["-r", "clone/pyproject.toml", "--all-extras", "--only-binary", ":all:"]
    programs = make_environment(
        folder,
        find_python(version),
        [*needs, "--resolution", AGES[age]],
        [f"kdml @ git+{(folder / 'clone').as_uri()}", *TEST_TOOLS, POLARS[age]],
    )
    print(f"Python {version}, {age}:", run(programs / "python", "-c", VERSIONS, cwd=folder), end="")
    use(programs, folder)
    print("  The commands passed.")
    if (version, age) not in ENDS:
        return
    for name in ("tests", "docs"):  # away from the source
        (folder / "clone" / name).rename(folder / name)
    tests = [path for name in TESTS for path in folder.glob(f"tests/*/test_{name}.py")]
    pytest = [programs / "python", "-m", "pytest", "-q", "--tb=short"]  # -m finds tests.loans
    print(" ", run(*pytest, *tests, cwd=folder).splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrix", action="store_true")
    parser.add_argument("--python", nargs="+", default=PYTHONS, help="with --matrix")
    parser.add_argument("--age", nargs="+", choices=AGES, default=[*AGES], help="with --matrix")
    flags = parser.parse_args()
    if not flags.matrix:
        with tempfile.TemporaryDirectory() as folder:
            check_wheel(Path(folder))
        return 0
    failed = False
    for version, age in itertools.product(flags.python, flags.age):
        with tempfile.TemporaryDirectory() as folder:
            try:
                check_commit(Path(folder), version, age)
            except (RuntimeError, AssertionError):
                print(f"Python {version}, {age}: FAILED\n{traceback.format_exc()}")
                failed = True
        sys.stdout.flush()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
