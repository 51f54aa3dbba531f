"""The commands: their answers against the library's, their files and their failures."""

import base64
import csv
import io
import os
import re
import signal
import subprocess
import sys
from functools import partial
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import kdml
from kdml._cli.commands import answering, learning
from kdml._cli.main import main
from kdml._cli.messages import working
from tests.command_line import run_command

X, y = kdml.datasets.load("penguins")
TABLE = X.assign(species=y).set_axis([f"B{i}" for i in X.index]).rename_axis("bird")
PAST, NEW = TABLE[::5], TABLE[1::20]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    PAST.to_csv(folder / "past.csv")
    flags = ["--target", "species", "--id", "bird", "-o", str(folder / "birds.kdml")]
    assert main(["fit", str(folder / "past.csv"), *flags]) == 0
    return (folder / "birds.kdml").read_bytes()


@pytest.fixture(scope="module")
def model():
    return kdml.KDMLClassifier(random_state=0).fit(PAST[X.columns], PAST["species"])


@pytest.fixture
def run(saved, tmp_path, monkeypatch, capsys):
    """Run a command beside past.csv, new.csv and birds.kdml; return its two streams."""
    monkeypatch.chdir(tmp_path)
    PAST.to_csv("past.csv")
    NEW.to_csv("new.csv")
    (tmp_path / "birds.kdml").write_bytes(saved)
    return partial(run_command, capsys)


def test_predict_gives_the_librarys_answers(run, model, monkeypatch):
    monkeypatch.setattr(answering, "_BATCH", 7)
    answers = pd.read_csv(io.StringIO(run("predict birds.kdml new.csv").out), index_col="bird")
    assert list(answers) == [
        *("prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo", "unusual", "unusual_p")
    ]
    assert answers.index.tolist() == NEW.index.tolist()
    assert answers["prediction"].tolist() == model.predict(NEW).tolist()
    np.testing.assert_allclose(answers.iloc[:, 1:4], model.predict_proba(NEW), atol=1e-6)
    assert (answers["prediction"] == NEW["species"]).mean() > 0.85


def test_a_drawn_vote_goes_as_in_the_library(run):
    table = pd.DataFrame({"x": [0.0, 1, 2, 7, 8, 9]})
    labels = list("aaabbb")
    new = pd.DataFrame({"x": [8.0]})
    shares = kdml.KDMLClassifier(random_state=0).fit(table, labels).predict_proba(new)[0]
    weights = {"a": 1 + 1e-12, "b": shares[0] / shares[1]}  # a draw, but for rounding
    drawn = kdml.KDMLClassifier(random_state=0, class_weight=weights).fit(table, labels)
    assert drawn.predict_proba(new).argmax() == 0 and drawn.predict(new) == ["b"]
    drawn.save("drawn.kdml")
    new.to_csv("new.csv", index=False)
    assert "\nb," in run("predict drawn.kdml new.csv").out
    assert run("similar drawn.kdml new.csv").out.startswith("row 2: b (50%)")


def test_advice_goes_by_the_kind_of_warning_and_not_by_its_words(run):
    PAST.rename(columns={"island": "Tax ID"}).to_csv("past.csv")
    NEW.assign(**{"Tax ID": "Atlantis"}).to_csv("new.csv")
    run("fit past.csv --target species --id bird -o m.kdml")
    err = run("predict m.kdml new.csv").err
    assert "'Tax ID' has 'Atlantis'" in err and "--ignore" not in err


def test_an_untidy_file_gives_the_same_model_and_answers(run):
    for table, name in ((PAST, "past.txt"), (NEW, "new.txt")):
        with open(name, "w", encoding="utf-16") as file:
            file.write("Birds of the islands\n\n" + table.to_csv(sep=";", decimal=",", na_rep="?"))
    run("fit past.txt --target Species --id BIRD -o untidy.kdml")
    assert run("predict untidy.kdml new.txt").out == run("predict birds.kdml new.csv").out


def test_lines_without_an_id_stay_matched_to_rows(run):
    lines = NEW.to_csv(index=False).splitlines()
    with open("new.csv", "w") as file:
        file.write("\n".join([*lines[:3], "", *lines[3:]]))
    out, err = run("predict birds.kdml new.csv")
    assert out.startswith("prediction,") and "no line for row 4" in err


def test_similar_gives_the_librarys_cases(run, model):
    NEW.set_axis(["twin"] * len(NEW)).rename_axis("bird").to_csv("new.csv")
    expected = model.similar(NEW, 2)
    found = pd.read_csv(io.StringIO(run("similar birds.kdml new.csv -k 2 -o -").out))
    assert found["case"].tolist() == expected["case"].tolist()
    np.testing.assert_allclose(found["weight"], expected["weight"], atol=1e-6)
    parts = model.explain(NEW, 2).query("reading == 'close'")
    leading = parts.groupby(["row", "rank"], sort=False)["column"].first()
    assert found["close"].dropna().str.split().str[0].tolist() == leading.tolist()
    text = run("similar birds.kdml new.csv -k 2").out
    assert re.findall(r"\d\. bird (B\d+)", text) == expected["case"].tolist()
    assert text.count("bird twin: ") == len(NEW) and "close: " in text


def test_warnings_advise_no_python(run):
    days = pd.date_range("2024-01-01", periods=len(PAST)).strftime("%d/%m/%Y")
    PAST.assign(code=[f"{i:04}" for i in range(len(PAST))], day=days).to_csv("past.csv")
    err = run("fit past.csv --target species --id bird --categorical day -o m.kdml").err
    assert "'code' looks like an ID" in err and "2024-12-31" in err and "pandas" not in err


def test_info(run):
    out = run("info birds.kdml").out
    assert f"Target: species\nID: bird\nTraining rows: {len(PAST)}," in out
    assert re.search(rf"Gentoo +{(PAST['species'] == 'Gentoo').sum()}\n", out)
    assert re.search(rf"sex +category +{PAST['sex'].isna().sum()} +female, male", out)


def test_evaluate_prints_the_librarys_figures(run):
    PAST[::2].to_csv("few.csv", index=False)
    scores = kdml.evaluate(PAST[X.columns][::2], PAST["species"][::2], class_weight="balanced")
    out = run("evaluate few.csv --target species --balanced").out
    for name, line in scores.iterrows():
        assert re.search(rf"{name} +{line.error:.1%} +{line.low:.1%} to {line.high:.1%}", out)


def test_a_model_from_python_works_too(run):
    size = pd.Categorical(list("SSSLLL"), categories=["S", "L"], ordered=True)
    table = pd.DataFrame({"size": size, "tame": [True] * 3 + [False] * 3, 7: [1, 2, 3, 7, 8, 9]})
    table["wait"] = pd.to_timedelta(table[7], unit="D")
    kdml.KDMLClassifier(random_state=0).fit(table, [0, 0, 0, 1, 1, 1]).save("mixed.kdml")
    kdml.KDMLClassifier(random_state=0).fit(table[[7]].values, table["tame"]).save("bare.kdml")
    with open("new.csv", "w") as file:
        file.write("7,tame,size,wait\n2,TRUE,s,2 days\n8,FALSE,l,8 days\n")
    out, err = run("predict mixed.kdml new.csv")
    assert re.findall(r"\n(\w+),", out) == ["0", "1"] and "warning" not in err
    assert "1. row 1: 0" in run("similar mixed.kdml new.csv").out
    assert re.search("size +ordered +0 +S, L", run("info mixed.kdml").out)
    table[[7]].to_csv("new.csv", index=False)
    out, err = run("predict bare.kdml new.csv")
    assert re.findall(r"\n(\w+),", out) == ["True"] * 3 + ["False"] * 3 and "by position" in err
    assert "looks like data" in err


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


ODD = ["=1+1", "<script>a()</script>", "_$x^{$ 東京 &amp;"]


@pytest.fixture
def odd(run):
    table = PAST[::2][["bill_length_mm", "island", "species"]].copy()
    for column in ("island", "species"):
        table[column] = np.array(ODD)[pd.factorize(table[column])[0]]
    table.columns = ['@"><b>$a_$', "<i>", "<u>"]
    table.set_axis([f"-A{i}" for i in range(len(table))]).rename_axis("+id").to_csv("odd.csv")


@pytest.mark.usefixtures("odd")
def test_the_report_stands_alone_and_shows_text_as_text(run, tmp_path):
    assert "warning" not in run("report odd.csv --target <u> --id +id -o page.html").err
    page = Page(tmp_path / "page.html")
    assert not page.tags & {"script", "link", "b", "i", "u"}
    assert {name for name, _ in page.attributes} <= {
        *("lang", "charset", "name", "content", "class", "style", "src", "alt", "id")
    }
    for words in (*ODD, '@"><b>$a_$', "random forest", "Column importance", "in truth"):
        assert words in page.text
    pictures = [value for name, value in page.attributes if name == "src"]
    assert len(pictures) == 5  # two charts of trust, the map, and a curve for each column
    for picture in pictures[2:]:
        svg = base64.b64decode(picture.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert set(ODD) <= set(ElementTree.fromstring(svg).itertext())


@pytest.mark.usefixtures("odd")
def test_no_cell_of_a_csv_is_a_formula(run):
    run("fit odd.csv --target <u> --id +id -o odd.kdml")
    for command in ("predict", "similar", "why"):
        run(f"{command} odd.kdml odd.csv -o out.csv")
        with open("out.csv", encoding="utf-8", newline="") as file:
            assert file.read(1) == "\ufeff"
            cells = {cell for row in csv.reader(file) for cell in row}
        assert {"'=1+1", "'-A0", ODD[2]} <= cells
        texts = [cell for cell in cells if not re.fullmatch(r"-\d+\.\d+", cell)]
        assert not [cell for cell in texts if cell.startswith(tuple("=+-@"))]


def test_signed_classes_are_written_as_they_are(run):
    with open("signs.csv", "w") as file:
        file.write("x,y\n1,-1\n2,-1\n3,-1\n7,+\n8,+\n9,+\n")
    run("fit signs.csv --target y -o signs.kdml")
    out = run("predict signs.kdml signs.csv").out
    assert re.findall(r"\n(.+?),", out) == ["-1"] * 3 + ["+"] * 3


@pytest.mark.parametrize(
    "line, status, cause",
    [
        ("evaluate haert", 1, "no file or packaged table named 'haert'"),
        ("evaluate absent.csv --target y", 1, "absent.csv: No such file"),
        ("evaluate ./ --target y", 1, "directory"),
        ("evaluate past.csv", 1, "Give --target"),
        ("evaluate past.csv --target specis", 1, "Did you mean 'species'?"),
        ("evaluate past.csv --target bird", 1, "Is it an ID"),
        ("evaluate birds.kdml --target y", 1, "model"),
        ("fit past.csv --target species", 2, "-o"),
        ("fit past.csv --target species -o ./past.csv", 1, "is an input"),
        ("fit past.csv --target species -o no/m.kdml", 1, "no folder no"),
        ("fit past.csv --target species -o .", 1, "is a folder"),
        ("fit past.csv --target species -o -", 1, "standard output"),
        ("predict new.csv birds.kdml", 1, "not a kdml model"),
        ("predict birds.kdml heart", 1, "no column 'island'"),
        ("predict birds.kdml new.csv -o birds.kdml", 1, "is an input"),
        ("predict birds.kdml new.csv -o out.xlsx", 1, "plain CSV"),
        ("predict birds.kdml new.csv -o OUT.XLS", 1, "plain CSV"),
        ("evaluate --target species --ignore sex past.csv", 2, "goes before"),
        ("evaluate past.csv --target body mass", 2, "needs quotes"),
        ("predict birds.kdml new.csv --encoding hex", 2, "not a known encoding"),
        ("similar birds.kdml new.csv -k 0", 2, "1 or more"),
        ("predict birds.kdml new.csv --coverage 90", 2, "such as 0.9"),
        ("evaluate birds.kdml new.csv --balanced", 1, "leave out --balanced"),
        ("evaluate past.csv --groups a --time b", 2, "not allowed with"),
        ("remove birds.kdml B0 B1", 1, "No case is labelled 'B1'"),
        ("remove birds.kdml B0 B0", 1, "more than once"),
        ("remove absent.kdml B0", 1, "No such file"),
        ("info absent.kdml", 1, "No such file"),
        ("explain", 2, "invalid choice"),
    ],
)
def test_an_error_is_one_line(line, status, cause, run):
    out, err = run(line, status)
    assert not out and err.startswith("kdml: error: ") and err.count("\n") == 1 and cause in err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, None])
@pytest.mark.parametrize("line", ["fit past.csv --target species", "predict birds.kdml new.csv"])
def test_a_stopped_command_leaves_the_output_whole(line, stop, run, model, monkeypatch, tmp_path):
    def fail(_):
        if stop:
            signal.raise_signal(stop)
        raise OSError(28, "No space left on device")

    (tmp_path / "out").write_text("last year's")
    before = set(tmp_path.iterdir())
    monkeypatch.setattr(learning, "fitted_model", lambda *_: model)
    monkeypatch.setattr(os, "fsync", fail)  # when all is written, but not yet in its place
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored in the background
    err = run(f"{line} -o out", 130 if stop else 1).err
    signal.signal(signal.SIGINT, usual)
    assert err.endswith("Interrupted.\n" if stop else "out: No space left on device.\n")
    assert (tmp_path / "out").read_text() == "last year's" and set(tmp_path.iterdir()) == before


def test_a_library_warning_is_one_line_and_comes_once(run, monkeypatch):
    monkeypatch.setattr(answering, "_BATCH", 7)
    NEW.assign(island="Atlantis").to_csv("new.csv")
    lines = run("predict birds.kdml new.csv").err.splitlines()
    (line,) = (line for line in lines if "Atlantis" in line)
    assert line.startswith("kdml: warning: Column 'island' has 'Atlantis'")


@pytest.mark.parametrize(
    "line",
    [
        "predict ~/birds.kdml new.csv -o birds.kdml",
        "predict birds.kdml new.csv -o ~/new.csv",
        "similar birds.kdml link.csv -o new.csv",
        "why birds.kdml new.csv -o twin.csv",
        "predict birds.kdml - -o new.csv",
        "audit birds.kdml -o birds.kdml",
        "report birds.kdml new.csv -o birds.kdml",
    ],
)
def test_an_input_is_never_overwritten(line, run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    os.symlink("new.csv", "link.csv")
    os.link("new.csv", "twin.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with open("new.csv") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "is an input" in run(line, 1).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "line",
    [
        "fit absent.csv --target y -o birds.kdml",
        "add birds.kdml absent.csv",
        "remove birds.kdml nobody",
    ],
)
@pytest.mark.parametrize("locked", ["file", "folder"])
def test_what_cannot_be_written_is_refused_before_the_work(line, locked, run, saved, monkeypatch):
    if locked == "file":
        os.chmod("birds.kdml", 0o444)
    else:  # an administrator may write anywhere, so stand in for the system's answer
        monkeypatch.setattr(os, "access", lambda path, mode: not os.path.isdir(path))
    cause = "write-protected" if locked == "file" else "folder cannot be written"
    assert cause in run(line, 1).err
    with open("birds.kdml", "rb") as file:
        assert file.read() == saved


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    stream.isatty = lambda: terminal
    with working("Learning"):
        assert ("Learning" in stream.getvalue()) == terminal


@pytest.mark.parametrize("line", ["--help", "fit --help"])
def test_help_imports_nothing_heavy(line):
    command = [sys.executable, "-X", "importtime", "-m", "kdml", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage: kdml") and "argparse" in done.stderr
    assert not re.search("numpy|pandas|sklearn|tqdm", done.stderr)
