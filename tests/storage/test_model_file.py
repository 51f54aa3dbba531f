"""The model file: the same answers after loading, and a clear error for anything else."""

import io
import json
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import kdml

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_2 = ["classes", "amounts", "prices", "from_format1"]
random = np.random.default_rng(0)
y = np.array(["yes", "no", "peut-être"] * 10)
X = pd.DataFrame(
    {
        "amount": np.where(np.arange(30) % 7, random.normal(size=30) + (y == "no"), np.nan),
        "town": random.choice(np.array(["Zürich", "York", "007", None]), 30),
        "member": y == "yes",
        "size": pd.Categorical(random.choice(["S", "L"], 30), ["S", "L"], ordered=True),
        "joined": pd.to_datetime(random.integers(9000, size=30), unit="D"),
        "branch": random.choice([7, 12], 30),
    },
    index=[f"C{row}" for row in range(30)],
)


@pytest.fixture(scope="module")
def model():
    model = kdml.KDMLClassifier(["branch"], random_state=0, class_weight={"no": 2.5}).fit(X, y)
    model.metadata_ = {"target": "outcome", "options": {"decimal": ","}}
    return model


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.kdml")
    return tmp_path / "model.kdml"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, content in (members | {name: change(members[name])}).items():
            archive.writestr(each, content)


def written(save, value):
    save(file := io.BytesIO(), value)
    return file.getvalue()


def test_a_loaded_model_is_the_same_model(model, path):
    loaded = kdml.load(path)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_frame_equal(loaded.similar(X), model.similar(X))
    assert_frame_equal(loaded.explain(X), model.explain(X))
    assert_frame_equal(loaded.column_importance(), model.column_importance())
    assert loaded.get_params() == model.get_params()
    assert loaded.metadata_ == model.metadata_
    assert loaded.file_info_ == {"format": 3, "kdml": kdml.__version__}
    assert {name for name in vars(model) if name[0] != "_"} <= set(vars(loaded))
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


def test_threads_that_add_remove_and_save_lose_no_change(model, path):
    def replace_case(label):
        shared.add(X.loc[[label]].set_axis([f"new {label}"]), "no").remove(label).save(path)

    shared = copy(model)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(replace_case, X.index))
    assert set(kdml.load(path).cases_.index) == {f"new {label}" for label in X.index}


def test_another_process_gives_the_same_bits(model, path):
    X.to_parquet(path.with_name("X.parquet"))
    code = (
        "import kdml, numpy, pandas; "
        "numpy.save('P', kdml.load('model.kdml').predict_proba(pandas.read_parquet('X.parquet')))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=path.parent, check=True)
    assert_array_equal(np.load(path.with_name("P.npy")), model.predict_proba(X))


def test_a_file_of_format_1_still_gives_its_answers():
    """Never remake these two files: they stand for the models that people have saved."""
    model = kdml.load(FIXTURES / "format1.kdml")
    rows = pd.read_csv(FIXTURES / "format1.csv", keep_default_na=False, na_values=[""])
    assert model.file_info_["format"] == 1
    with pytest.warns(UserWarning, match="not seen in training"):
        assert_allclose(model.predict_proba(rows), rows[model.classes_], atol=1e-8)
        assert model.predict(rows).tolist() == rows["prediction"].tolist()
        assert model.similar(rows, k=1)["case"].tolist() == rows["case"].tolist()


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("name", ["format1.kdml", "release1/KDMLClassifier.pkl"])
def test_a_released_model_gets_the_new_methods_and_is_saved_again(name, tmp_path):
    file = FIXTURES / name
    model = kdml.load(file) if file.suffix == ".kdml" else pickle.loads(file.read_bytes())
    rows = model.cases_[:20]
    shares = model.predict_proba(rows)
    by_row = model.why(rows).groupby("row", sort=False)
    assert_allclose(by_row["effect"].sum() + by_row["base"].first(), shares.max(axis=1))
    assert model.unusual(rows)["p_value"].median() > 0.2
    assert model.audit()["case"].isin(model.cases_.index).all()

    model.save(tmp_path / "again")
    assert_allclose(kdml.load(tmp_path / "again").predict_proba(rows), shares, atol=1e-12)
    vectors = model.transform(rows[10:])
    model.remove(rows.index[:10]).add(rows[:1], model.classes_[:1]).save(tmp_path / "edited")
    loaded = kdml.load(tmp_path / "edited")
    assert_allclose(loaded.transform(rows[10:]), vectors, atol=1e-12)
    assert_allclose(loaded.predict_proba(rows), model.predict_proba(rows), atol=1e-12)
    with pytest.raises(ValueError, match="kept no calibration. Fit it again"):
        loaded.predict_set(rows)


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("name", FORMAT_2)
def test_a_file_of_format_2_still_gives_its_answers(name):
    """Never remake these files either. Each model had cases added and removed."""
    model = kdml.load(FIXTURES / "format2" / f"{name}.kdml")
    rows = pd.read_csv(FIXTURES / "format2" / "rows.csv")
    expected = json.loads((FIXTURES / "format2" / "answers.json").read_text(encoding="utf-8"))[name]
    assert model.file_info_["format"] == 2
    assert model.similar(rows, k=1)["case"].tolist() == expected.pop("cases")
    for method, answers in expected.items():
        assert_allclose(getattr(model, method)(rows), answers, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", FORMAT_2[:3])
def test_the_manual_is_enough_to_predict_without_kdml(name):
    file = np.load(FIXTURES / "format2" / f"{name}.kdml", allow_pickle=False)
    columns = json.loads(file["kdml.json"])["schema"]["columns"]
    knots = np.split(file["knots"], file["knot_counts"].cumsum()[:-1])
    n_nodes = file["knot_counts"] + 1
    curves = np.split(file["curves"], (n_nodes * file["feature_counts"]).cumsum()[:-1])

    nodes = []
    for x, column, at in zip(file["table"].T, columns, knots, strict=True):
        if column["kind"] == "category":
            weights = x[:, None] == at
        else:
            weights = np.transpose([np.interp(x, at, node) for node in np.eye(len(at))])
        nodes.append(np.c_[np.where(np.isnan(x)[:, None], 0, weights), np.isnan(x)])
    features = [w @ curve.reshape(w.shape[1], -1) for w, curve in zip(nodes, curves, strict=True)]
    Z = np.hstack(features) @ file["components"].T
    W = (1 + 2 * np.square(Z[:, None] - Z).sum(axis=2) / file["tail"]) ** -file["tail"]
    W += W.sum(axis=1, keepdims=True) / len(W) ** 2

    model = kdml.load(FIXTURES / "format2" / f"{name}.kdml")
    if name == "classes":
        votes = W @ np.diag(file["class_weight"])[file["codes"]]
        assert_allclose(votes / votes.sum(axis=1)[:, None], model.predict_proba(model.cases_))
    else:
        g = np.hstack(nodes) @ file["trend"]
        change = g[:, None] - g
        y = file["amounts"]
        adjusted = y * np.exp(change) if file["trend_multiplies"] else y + change
        assert file["trend_multiplies"] == (name == "prices")
        assert_allclose((W * adjusted).sum(axis=1) / W.sum(axis=1), model.predict(model.cases_))


def test_the_manual_lists_every_member_and_key(path):
    manual = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text(encoding="utf-8")
    amounts = path.with_name("amounts.kdml")
    kdml.KDMLRegressor(random_state=0).fit(X, np.arange(30) % 7 / 2).save(amounts)
    for file in [path, amounts, FIXTURES / "format1.kdml", *FIXTURES.glob("format2/*.kdml")]:
        with zipfile.ZipFile(file) as archive:
            names = [*archive.namelist(), *json.loads(archive.read("kdml.json"))]
        assert [name for name in names if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(30),
        pd.Index(np.arange(30) / 4),
        pd.Index([2**62 + row for row in range(30)], name="id"),
        pd.Index(["007", 7, None] * 10),
        pd.CategoricalIndex(list("abc") * 10),
        pd.date_range("2024-03-20", periods=30),
        pd.date_range("2024-03-20", periods=30, tz="Europe/Paris"),
        pd.timedelta_range("1h", periods=30),
        pd.period_range("2024-01", periods=30, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], range(15)], names=["site", "number"]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_row_labels_survive(path, labels):
    model = kdml.KDMLClassifier(random_state=0).fit(X.set_axis(labels), y)
    model.save(path)
    saved, loaded = (each.similar(X[:1], k=30)["case"] for each in (model, kdml.load(path)))
    assert list(map(repr, loaded)) == list(map(repr, saved))


@pytest.mark.parametrize(
    "classes", [[False, True], [-1, 1], [0.0, 1.0], ["1", "2"], np.int8([3, 4])], ids=str
)
def test_labels_and_parameters_keep_their_types(classes, tmp_path):
    rows, labels = np.arange(8.0)[:, None], np.repeat(classes, 4)
    model = kdml.KDMLClassifier(np.array([False]), np.random.RandomState(0))
    model.set_params(class_weight={labels[0]: np.float64(2)}).fit(rows, labels)
    model.save(tmp_path / "m")
    loaded = kdml.load(tmp_path / "m")
    assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
    assert loaded.class_weight == model.class_weight


def test_bands_stay_bands_and_unknown_types_come_back_as_text(tmp_path):
    rows = np.arange(8.0)[:, None]
    bands = pd.cut(rows[:, 0], [-1, 3, 10])
    model = kdml.KDMLClassifier(class_weight={bands[0]: 2}).fit(rows, bands)
    model.save(tmp_path / "m")
    loaded = kdml.load(tmp_path / "m")
    assert loaded.predict([[0], [7]]).tolist() == [bands[0], bands[7]]
    assert loaded.class_weight == model.class_weight
    assert loaded.score(rows, bands) == 1

    model.fit(pd.DataFrame(rows, index=[Path(name) for name in "abcdefgh"]), bands)
    with pytest.warns(UserWarning, match="Row labels .* are saved as text"):
        model.save(tmp_path / "m")
    assert kdml.load(tmp_path / "m").cases_.index.tolist() == list("abcdefgh")


def test_a_file_cut_anywhere_is_refused(path):
    whole = path.read_bytes()
    for length in [2, 20, 39, *range(40, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="model.kdml is cut short or damaged"):
            kdml.load(path)


def test_a_changed_byte_never_changes_an_answer(model, path):
    whole, expected, refused = path.read_bytes(), model.predict_proba(X), 0
    for at in (places := range(0, len(whole), len(whole) // 60)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        try:
            assert_array_equal(kdml.load(path).predict_proba(X), expected)
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
    assert refused > len(places) / 2


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (b"", "empty"),
        (X.to_csv().encode(), ""),
        (pickle.dumps({"a": 1}), "pickle"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (written(np.savez, np.eye(2)), "archive without kdml.json"),
    ],
    ids=["empty", "csv", "pickle", "pointer", "npz"],
)
def test_a_foreign_file_is_refused(path, content, hint):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"model.kdml is not a kdml model file.*{hint}"):
        kdml.load(path)


def test_a_newer_file_is_refused(path):
    rewrite(path, "kdml.json", lambda _: '{"format": 9, "kdml": "7.1"}')
    with pytest.raises(ValueError, match=r"newer format 9 \(written by kdml 7.1\).*Upgrade"):
        kdml.load(path)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("codes.npy", np.zeros(29, dtype=int)),
        ("codes.npy", np.full(30, 3)),
        ("components.npy", np.eye(2)),
        ("table.npy", np.zeros((30, 6), dtype=object)),  # pickled, so it must not be read
    ],
)
def test_parts_that_do_not_fit_are_refused(path, name, array):
    rewrite(path, name, lambda _: written(np.save, array))
    with pytest.raises(ValueError, match="damaged"):
        kdml.load(path)


def test_an_array_that_claims_a_terabyte_is_refused_unread(path):
    claim = {"descr": "<f8", "fortran_order": False, "shape": (2**37,)}
    rewrite(path, "table.npy", lambda _: written(np.lib.format.write_array_header_1_0, claim))
    with pytest.raises(ValueError, match="damaged"):
        kdml.load(path)


@pytest.mark.parametrize(
    ("old", "new"), [(b'"number"', b'"Number"'), (b'"low": 0.0', b'"low": null'), (b"classes", b"")]
)
def test_an_edited_header_is_refused(path, old, new):
    rewrite(path, "kdml.json", lambda header: header.replace(old, new))
    with pytest.raises(ValueError, match="damaged"):
        kdml.load(path)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_save_leaves_the_old_file_whole(model, path, failure, monkeypatch):
    def fail(*_, **__):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(type(failure)):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_mistakes_in_saving_and_loading_are_named(model, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.model.kdml"):
        model.save(tmp_path / "absent" / "model.kdml")
    with pytest.raises(FileNotFoundError, match="absent.kdml"):
        kdml.load(tmp_path / "absent.kdml")
    model = copy(model)
    model.metadata_ = {"when": pd.Timestamp(0)}
    with pytest.raises(ValueError, match="metadata_ should hold JSON.*Timestamp"):
        model.save(tmp_path / "model.kdml")
