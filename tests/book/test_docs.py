"""Run the examples in README.md and docs/.

A page's ``python`` blocks, and the ``kdml`` lines of its ``sh`` blocks, run in order, in one
namespace, in an empty folder. Output belongs in ``text`` blocks.
"""

import re
import shlex
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from experiments.drawing import in_words
from experiments.table2 import beside_the_paper
from kdml._cli.main import main
from kdml.study import protocol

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


def test_the_readme_has_the_stored_table_2():
    folds = result("table2_folds").query("protocol == '5-fold'")
    ours = folds.pivot_table("error", "dataset", "method")
    printed = pd.read_csv(ROOT / "data" / "printed" / "kdml_table2.csv")
    printed = printed.pivot(index="dataset", columns="method", values="mean")
    ours = ours.loc[list(protocol.TABLES), list(protocol.METHODS)]
    printed = printed.loc[list(protocol.TABLES), list(protocol.METHODS)]
    ours.loc["**Mean**"] = ours.mean()
    printed.loc["**Mean**"] = printed.mean()
    lines = [f"| Table | {' | '.join(printed)} |", "|---|" + "--:|" * 7]
    for name in ours.index:
        cells = map("{:.1f} ({:.1f})".format, ours.loc[name], printed.loc[name])
        lines.append(f"| {in_words(name)} | {' | '.join(cells)} |")
    assert "\n".join(lines) in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_readme_quotes_the_stored_results():
    text = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    cells = beside_the_paper(result("table2_folds").query("protocol == '5-fold'"))
    agrees = cells.loc[:, list(protocol.METHODS), :]["agrees"]
    circles = result("circles").set_index(["layout", "method"])["seeds with no mistake"]
    solved = circles["interleaved", "KDML_P"]
    passes = result("ablation").query("method == 'LMNN, 3 passes'")["mean"].mean()
    sentences = [
        f"{agrees.sum()} of the 49 cells",
        f"{solved} of 40 seeds end with no held-out mistake",
        f"three times has a mean error of {passes:.1f}%",
    ]
    for name, what in {"classifier": "Classes, log loss", "regressor": "Amounts, RMSE"}.items():
        ratios = result(name).set_index("dataset")
        means = ratios.loc["Geometric mean", ["kdml", "CatBoost, stopped early", "LightGBM"]]
        figures = " | ".join(f"{ratio:.3f}" for ratio in [*means, ratios["kdml"].max()])
        sentences.append(f"| {what} | {len(ratios) - 1} | {figures} |")
    assert [sentence for sentence in sentences if sentence not in text] == []
