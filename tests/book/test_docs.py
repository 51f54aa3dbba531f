"""Run the examples in README.md and docs/.

A page's ``python`` blocks, and the ``kdml`` lines of its ``sh`` blocks, run in order, in one
namespace, in an empty folder. Output belongs in ``text`` blocks.
"""

import re
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from experiments.table2 import beside_the_paper
from kdml._cli.main import main
from kdml.study import stats

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```(python|sh)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def examples(text):
    """Yield (language, line number, code) for each block of Python and each command."""
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start(3)) + 1
        code = re.sub(rf"(?m)^{block[1]}", "", block[3])
        if block[2] == "python":
            yield "python", line, code
            continue
        for command in re.findall(r"(?m)^(?:\$ )?(?:\S*/)?kdml (.*)", code.replace("\\\n", " ")):
            yield "sh", line, command


def run_page(page):
    namespace = {"__name__": "__main__"}
    for language, line, code in examples(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile("\n" * (line - 1) + code, str(page), "exec"), namespace)
            continue
        words = shlex.split(code, comments=True)
        assert not {"|", "<", ">", "&&"} & set(words), f"kdml {code}: one plain command a line"
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        assert status == 0, f"{page.name}, block at line {line}: kdml {code}"


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(examples(page.read_text(encoding="utf-8")))],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    run_page(page)
    plt.close("all")


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes(page):
    text = page.read_text(encoding="utf-8")
    languages = re.findall(r"(?m)^ *```(.*)", text)[::2]
    inert = {"text", "json", "bibtex", "math", "mermaid"}
    assert {name for name in languages if not name.startswith("{")} <= {"python", "sh", *inert}
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    assert set(re.findall(r"(?m)(?:^|`|&& )make ([a-z-]+)(?=`|$|  | [A-Z#])", text)) <= set(targets)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            headings = re.findall(r"(?m)^#+ (.*)", prose(target).lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "text, error",
    [
        ("```python\nx = 0\n```\n- item\n  ```python\n  1 / x\n  ```\n", ZeroDivisionError),
        ("```sh\npip install kdml\nkdml --version\nkdml info absent.kdml\n```\n", AssertionError),
        ("```sh\nkdml fit \\\n  --no-such-flag\n```\n", AssertionError),
    ],
)
def test_a_broken_example_is_caught(text, error, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(error):
        run_page(tmp_path / "page.md")


def result(name):
    return pd.read_csv(ROOT / "results" / f"{name}.csv")


def words(page):
    return " ".join((ROOT / page).read_text(encoding="utf-8").split())


def test_the_readme_quotes_the_stored_findings():
    cells = beside_the_paper(result("table2_folds").query("protocol == '5-fold'"))
    means = cells.groupby("method")[["ours", "paper"]].mean().loc[["KDML_E", "LMNN"]]
    wide = result("wide_folds")
    sentences = [
        "KDML_E errs on {:.0f}% of the rows and LMNN on {:.0f}%".format(*means["ours"]),
        "where it prints {:.0f}% and {:.0f}%".format(*means["paper"]),
        f"About {round(cells['agrees'].sum(), -1)} of its {len(cells)} error rates",
        f"On {wide['dataset'].nunique()} other small tables",
        f"about {stats.across_tables(wide, 'KDML_E', 'Standardised+LMNN').difference:.1f} points",
    ]
    assert [sentence for sentence in sentences if sentence not in words("README.md")] == []


@pytest.mark.parametrize("model", ["classifier", "regressor"])
@pytest.mark.parametrize("page", ["README.md", "docs/case-models.md"])
def test_the_manual_quotes_the_stored_race_with_catboost(page, model):
    ratios = result(model).set_index("dataset")["kdml"].drop("Geometric mean")
    mean, low, high = np.exp(stats.t_test(np.log(ratios))[:3])
    assert f"{mean:.2f} ({low:.2f} to {high:.2f})" in words(page)
