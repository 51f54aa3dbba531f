"""The commands for amounts, trust, reasons and upkeep, against the library's own answers."""

import io
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kdml
from kdml._cli.main import main
from tests import loans
from tests.command_line import run_command
from tools.book_browser import chromium, new_page

TASKS = ["classes", "prices"]
RELEASE = Path(__file__).parents[1] / "fixtures" / "release1"
PAST = loans.X[:200].drop(columns="class")
NEW = loans.NEW[:12].drop(columns="class")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For each task TASK.csv and its model TASK.kdml, and the new rows in new_TASK.csv."""
    folder = tmp_path_factory.mktemp("loans")
    for task in TASKS:
        PAST.assign(result=loans.Y[task]).to_csv(folder / f"{task}.csv")
        NEW.assign(result=loans.NEW_Y[task]).to_csv(folder / f"new_{task}.csv")
        flags = ["--target", "result", "--id", "id", "-o", str(folder / f"{task}.kdml")]
        assert main(["fit", str(folder / f"{task}.csv"), *flags]) == 0
    return folder


@pytest.fixture
def run(folder, tmp_path, monkeypatch, capsys):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return partial(run_command, capsys)


def table(text, **options):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, **options)


def model_and_rows(task):
    model = kdml.load(f"{task}.kdml")
    return model, kdml.read_table(f"new_{task}.csv", model=model)


@pytest.mark.parametrize(
    "values, flag, chosen",
    [
        ([1, 2, 3] * 10, "", "classes"),
        ([1, 2, 3] * 10, "--task amounts", "amounts"),
        ([1, 2, 3] * 10, "--task regression", "amounts"),
        (np.linspace(0.1, 9.7, 30), "", "amounts"),
    ],
)
def test_the_task_decides_which_model_is_saved(values, flag, chosen, run):
    PAST[:30].assign(result=values).to_csv("few.csv", index=False)
    err = run(f"fit few.csv --target result {flag} -o few.kdml").err
    expected = kdml.KDMLClassifier if chosen == "classes" else kdml.KDMLRegressor
    assert type(kdml.load("few.kdml")) is expected
    if not flag:
        assert re.search(rf"note: .*{chosen}.*--task", err)


def test_amounts_come_with_an_interval(run):
    model, new = model_and_rows("prices")
    answers = table(run("predict prices.kdml new_prices.csv --coverage 80%").out)
    np.testing.assert_allclose(answers["prediction"], model.predict(new), atol=1e-5)
    np.testing.assert_allclose(
        answers[["low", "high"]], model.predict_interval(new, 0.8), atol=1e-5
    )


def test_tiny_amounts_keep_their_digits(run):
    PAST.assign(result=loans.Y["prices"] * 1e-12).to_csv("tiny.csv")
    run("fit tiny.csv --target result --id id -o tiny.kdml")
    answers = table(run("predict tiny.kdml new_prices.csv").out)
    np.testing.assert_allclose(answers["prediction"], kdml.load("tiny.kdml").predict(NEW), 1e-5)


def test_classes_come_with_a_set(run):
    model, new = model_and_rows("classes")
    answers = table(run("predict classes.kdml new_classes.csv --coverage 0.99").out)
    expected = [" | ".join(model.classes_[line]) for line in model.predict_set(new, 0.99)]
    assert answers["possible"].tolist() == expected and "late | repaid" in expected


@pytest.mark.parametrize("command", ["predict", "similar", "why", "report -o page.html"])
def test_a_column_that_is_blank_in_a_whole_file_gets_one_warning(command, run):
    PAST[:20].assign(height=None).to_csv("blank.csv")
    _, err = run(f"{command} classes.kdml blank.csv")
    assert err.count("'height' is blank in all 20 rows") == 1


def test_a_filter_that_a_column_cannot_read_is_blamed_and_not_the_table(run):
    NEW.to_csv("new.csv")
    _, err = run("similar classes.kdml new.csv --where \"height == 'tall'\"", status=1)
    assert "where compares column 'height' with 'tall'" in err


@pytest.mark.parametrize("task", TASKS)
def test_predict_marks_a_wild_row(task, run):
    NEW.assign(height=[1700, *NEW["height"][1:]]).to_csv("wild.csv")
    out, err = run(f"predict {task}.kdml wild.csv")
    answers = table(out)
    assert answers["unusual"][0].startswith("height") and answers["unusual_p"][0] < 0.01
    assert (answers["unusual"] != "").tolist() == (answers["unusual_p"] < 0.01).tolist()
    assert re.search(r"warning: .*do not rely.*'loan 1-0'", err)


@pytest.mark.parametrize("task", TASKS)
def test_why_adds_up_to_the_answer(task, run):
    lines = table(run(f"why {task}.kdml new_{task}.csv -o -").out).groupby("row", sort=False)
    answer = lines["probability" if task == "classes" else "prediction"].first()
    np.testing.assert_allclose(lines["effect"].sum() + lines["base"].first(), answer, atol=1e-4)
    assert answer.index.tolist() == NEW.index.tolist()
    text = run(f"why {task}.kdml new_{task}.csv").out
    assert text.count("Over all past cases") == text.count("\nincome ") == len(NEW)


@pytest.mark.parametrize("task", TASKS)
def test_similar_filters_as_the_library_does(task, run):
    model, new = model_and_rows(task)
    expected = model.similar(
        new, same="region", where="height > 175", per_class=2, columns="height"
    )
    flags = "--same Region --where 'height > 175' --per-class 2 --columns height"
    found = table(run(f"similar {task}.kdml new_{task}.csv {flags} -o -").out)
    for column in ("row", "case", "height", "rest"):
        assert found[column].tolist() == expected[column].tolist()
    text = run(f"similar {task}.kdml new_{task}.csv {flags}").out
    assert expected["rest"][0] in text and f"height {expected['height'][0]:g}\n" in text
    assert ("adjusted to" in text) == (task == "prices")


def test_a_filter_that_nothing_passes_says_so(run):
    out, err = run("similar classes.kdml new_classes.csv --where 'height > 999'")
    assert out == "" and "No past case passes" in err


def test_a_filter_is_not_code(run):
    run("""similar classes.kdml new_classes.csv --where 'open("made", "w") == 1'""", 1)
    assert not Path("made").exists()


@pytest.mark.parametrize("task", TASKS)
def test_add_and_remove_rewrite_the_file(task, run):
    before, new = model_and_rows(task)
    run(f"add {task}.kdml new_{task}.csv")
    assert kdml.load(f"{task}.kdml").cases_.index.tolist() == [*PAST.index, *NEW.index]
    grown = Path(f"{task}.kdml").read_bytes()
    assert "already a case" in run(f"add {task}.kdml new_{task}.csv", 1).err
    assert Path(f"{task}.kdml").read_bytes() == grown
    run(f"remove {task}.kdml " + " ".join(map(repr, NEW.index)))
    after = kdml.load(f"{task}.kdml")
    np.testing.assert_allclose(loans.answers(after, new), loans.answers(before, new))
    assert after.metadata_ == before.metadata_


def test_rows_without_ids_continue_the_numbers(run):
    pd.read_csv("new_classes.csv").drop(columns="id").to_csv("bare.csv", index=False)
    assert "Give --id" in run("add classes.kdml bare.csv", 1).err
    run("fit classes.csv --target result --ignore id -o numbered.kdml")
    assert "numbered 202 to 213" in run("add numbered.kdml bare.csv").err
    run("remove numbered.kdml 2 213")
    assert kdml.load("numbered.kdml").cases_.index.tolist() == list(range(3, 213))


def test_two_commands_at_once_lose_no_change(run):
    command = [sys.executable, "-m", "kdml", "remove", "classes.kdml"]
    running = [subprocess.Popen([*command, label]) for label in PAST.index[:3]]
    assert [process.wait() for process in running] == [0, 0, 0]
    assert kdml.load("classes.kdml").cases_.index.tolist() == PAST.index[3:].tolist()


def test_audit_finds_a_planted_fault(run):
    surest = PAST.query("member")["income"].idxmax()
    PAST.loc[[surest]].assign(result="late").rename(index={surest: "typo"}).to_csv("typo.csv")
    run("add classes.kdml typo.csv")
    found = table(run("audit classes.kdml -o -").out).query("case == 'typo' or other == 'typo'")
    assert set(found["finding"]) == {"outcome", "duplicate"}
    text = run("audit classes.kdml").out
    assert "  id typo, recorded as late (score " in text
    assert f"  id typo, like id {surest} (score " in text


def test_evaluate_scores_a_saved_model(run):
    model, new = model_and_rows("prices")
    rmse = np.sqrt(np.mean((model.predict(new) - loans.NEW_Y["prices"][: len(NEW)]) ** 2))
    out = run("evaluate prices.kdml new_prices.csv").out
    assert "by the saved model on 12 rows" in out and re.search(rf"KDML +{rmse:.4g} ", out)


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--id id --groups REGION", "each group kept in one fold"),
        ("--id region --ignore id --groups region", "each group kept in one fold"),
        ("--id id --time height", "from earlier rows only"),
    ],
)
def test_evaluate_splits_by_group_or_time(flags, words, run):
    few = pd.read_csv("classes.csv")[:60]
    few.assign(region=[f"r{row % 10}" for row in few.index]).to_csv("few.csv", index=False)
    out = run(f"evaluate few.csv --target result {flags}").out
    assert words in out and "log loss" in out and "AUC" in out


def test_a_report_on_a_table_of_amounts(run):
    pd.read_csv("prices.csv")[:60].to_csv("few.csv", index=False)
    page = run("report few.csv --target result --id id -o -").out
    assert "misses by" in page and "Calibration" in page and page.count("in truth") == 3


def test_a_metric_is_not_taken_for_a_model_of_cases(run):
    kdml.DensityFeatures().fit(PAST, loans.Y["classes"][:200]).save("features.kdml")
    assert "holds a DensityFeatures" in run("predict features.kdml new_classes.csv", 1).err


def test_a_model_of_release_1_gets_a_page_and_is_told_what_it_lacks(run):
    files = f"{RELEASE / 'from_csv.kdml'} {RELEASE / 'loans_new.csv'}"
    assert "Fit it again" in run(f"report {files} -o -").out
    assert "Fit it again" in run(f"predict {files} --coverage 0.9", 1).err


@pytest.mark.skipif(not chromium(), reason="needs Chromium")
@pytest.mark.parametrize("task", TASKS)
def test_the_reviewers_page_in_a_browser(task, run, tmp_path):
    code = "<script>document.title = 'ran'</script>"
    new = NEW[:3].assign(height=[170, 171, 1700]).set_axis(["b", "b", code]).rename_axis("id")
    new.to_csv("review.csv")
    run(f"report {task}.kdml review.csv -o page.html")
    fetched = []
    with new_page() as window:
        window.on("request", lambda request: fetched.append(request.url))
        window.goto((tmp_path / "page.html").as_uri())
        page = window.content()
        # What A4 and Letter have in common inside the margins, with the longest cells there are.
        window.set_viewport_size({"width": 700, "height": 960})
        window.emulate_media(media="print")
        cells = window.locator(".cases td")
        cells.evaluate_all("all => all.forEach(td => td.textContent = 'long_value_'.repeat(3))")
        boxes = [each.bounding_box() for each in window.locator(".card, table").all()]
    assert all(box["x"] + box["width"] <= 700 and box["height"] <= 960 for box in boxes)
    assert fetched == [(tmp_path / "page.html").as_uri()]
    assert "<title>Predicted result for review.csv</title>" in page
    assert "<script" not in page and "&lt;script&gt;" in page and "http" not in page
    cards = page.split('<section class="card"')[1:]
    assert ["Do not rely" in card and "in: height" in card for card in cards] == [
        True,
        False,
        False,
    ]
    model = kdml.load(f"{task}.kdml")
    assert re.findall(r'href="#row-(.)"', page) == ["3", "1", "2"]  # the unusual row comes first
    for position, card in zip([2, 0, 1], cards, strict=True):
        assert card.startswith(f' id="row-{position + 1}"')
        cases = model.similar(
            kdml.read_table("review.csv", model=model).iloc[[position]], per_class=3
        )
        assert re.findall(r"<th>id (loan .*?)</th>", card) == cases["case"].tolist()
        assert "How sure" in card and cases["rest"][0] in card
        assert len(re.findall(r'class="(?:up|down)" style="width', card)) == NEW.shape[1]


def test_each_bar_names_the_class_that_it_favours_on_every_card(run):
    new = NEW[:2].assign(income=[10_000, 100_000], member=True)
    new.to_csv("two.csv")
    page = run("report classes.kdml two.csv -o -").out
    assert re.findall(r"<h3>.*: (\w+) ", page) == ["late", "repaid"]
    bars = re.findall(r'>member</th>\s*<td class="left">.*?"favours (\w+)">(.*?)<', page, re.DOTALL)
    assert bars == [("up", "favours repaid")] * 2


def test_among_three_classes_a_bar_names_the_rival(run):
    votes = np.repeat(["a", "b", "c"], 30)
    noise = np.random.default_rng(0).normal(size=(2, 90))
    past = pd.DataFrame(
        {"is_a": 3 * (votes == "a") + noise[0], "is_c": 3 * (votes == "c") + noise[1]}
    )
    kdml.KDMLClassifier(random_state=0).fit(past, votes).save("three.kdml")
    pd.DataFrame({"is_a": [4.0, 2.5], "is_c": [2.5, 4.0]}).to_csv("torn.csv", index=False)
    lines = run("why three.kdml torn.csv").out
    assert sorted(re.findall(r"^(is_.) .* (.)$", lines, re.MULTILINE)) == (
        [("is_a", "a")] * 2 + [("is_c", "c")] * 2
    )


def test_a_row_number_is_left_out_and_cells_keep_their_digits(run):
    past = PAST[:60].assign(dose=np.arange(60) % 17 * 2.72e-7, result=loans.Y["classes"])
    past = past.sort_values("result").assign(line=range(60))
    past.to_csv("numbered.csv")
    err = run("fit numbered.csv --target result --id id -o numbered.kdml").err
    assert "'line' looks like a row number or an ID, so it is left out" in err
    past[:2].drop(columns="line").to_csv("bare.csv")
    out = run("similar numbered.kdml bare.csv --columns dose -o -").out
    found = pd.read_csv(io.StringIO(out), dtype={"dose": str})
    assert list(map(float, found["dose"])) == past["dose"][found["case"]].tolist()
