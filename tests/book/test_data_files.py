"""The committed data is what data/README.md and data/tables.json say it is."""

import hashlib
import json
from pathlib import Path

import pytest

from kdml import datasets

DATA = Path(__file__).parents[2] / "data"
TABLES = json.loads((DATA / "tables.json").read_text(encoding="utf-8"))
README = (DATA / "README.md").read_text(encoding="utf-8")


def sha256(name):
    return hashlib.sha256((DATA / name).read_bytes()).hexdigest()


@pytest.mark.parametrize("name", datasets.names())
def test_table_is_as_described(name):
    about = TABLES[name]
    assert sha256(about["file"]) == about["sha256"]
    X, y = datasets.load(name)
    assert len(X) == len(y) == about["rows"]
    assert list(X.select_dtypes("number")) == about["numerical"]
    assert list(X.select_dtypes("category")) == about["categorical"]
    counts = f"{len(X):,} | {len(about['numerical'])} | {len(about['categorical'])}"
    assert f"| `{about['file']}` | {counts} | {about['credit']} |" in README


def test_faces_checksum():
    assert sha256("orl_38x31.npz") in README


def test_every_file_is_credited():
    assert [path.name for path in DATA.glob("*.*") if f"`{path.name}`" not in README] == [
        "README.md"
    ]
