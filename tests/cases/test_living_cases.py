"""`add`, `remove`, `cases_` and `audit`."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kdml
from tests.loans import NEW, NEW_Y, TASKS, X, Y, answers, estimator, fitted

each_task = pytest.mark.parametrize("task", TASKS)


@each_task
def test_no_other_case_moves_and_the_change_survives_saving(task, tmp_path):
    model = fitted(task)
    assert model.add(NEW[:20], NEW_Y[task][:20]).remove(X.index[:30]) is model
    model.save(tmp_path / "model")
    expected = pd.concat([X[30:], NEW[:20]])
    before = fitted(task).transform(expected)
    for each in (model, kdml.load(tmp_path / "model")):
        assert each.cases_.astype(object).equals(expected.astype(object))
        assert each.cases_.index.name == "id"
        assert_allclose(each.transform(expected), before, atol=1e-9)
        found = each.similar(NEW[:1], k=len(expected)).set_index("case")
        distances = cdist(before[[-20]], before)[0]
        assert_allclose(found["distance"][expected.index], distances, atol=1e-5)
        assert_allclose(answers(each, NEW[:50]), answers(model, NEW[:50]), rtol=1e-6)


@each_task
def test_an_added_case_votes_and_removing_it_undoes_that(task):
    model = fitted(task)
    before = answers(model, NEW[:5])
    nearest = model.add(NEW[:1], NEW_Y[task][:1]).similar(NEW[:1], k=1).iloc[0]
    assert (nearest["case"], nearest["outcome"]) == (NEW.index[0], NEW_Y[task].iloc[0])
    assert not np.array_equal(answers(model, NEW[:5]), before)
    assert_array_equal(answers(model.remove(NEW.index[0]), NEW[:5]), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.remove(["loan 0-1", "loan 9"]), "No case is labelled 'loan 9'"),
        (lambda m: m.remove(["loan 0-1", "loan 0-1"]), "'loan 0-1' is given more than once"),
        (lambda m: m.remove(X["member"]), "not a mask"),
        (lambda m: m.remove(X.index[1:]), "1 would be left"),
        (lambda m: m.add(X[:1], ["late"]), "already a case labelled 'loan 0-0'"),
        (lambda m: m.add(NEW.iloc[[0, 0]], ["late"] * 2), "given more than once"),
        (lambda m: m.add(NEW[:1], ["lost"]), "'lost'.*A new class needs a new fit"),
        (lambda m: m.add(NEW[:9], NEW_Y["classes"][8::-1]), "another order"),
        (lambda m: m.score(NEW[:9], NEW_Y["classes"][8::-1]), "another order"),
        (lambda m: m.add(NEW[:2], ["late"]), "2 row.* and y 1 label"),
        (lambda m: m.add(NEW[:1].assign(**{"class": "XL"}), ["late"]), "'XL'.*place in its order"),
        (lambda m: m.add(NEW.iloc[0].to_dict(), "late"), "new rows have none"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not seen")
def test_a_refused_change_changes_nothing(change, message):
    model = fitted("classes")
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        change(model)
    assert pickle.dumps(model) == before


def test_a_label_that_several_cases_share_is_refused():
    model = estimator("classes").fit(X[:30].set_axis([1, 1, *range(2, 30)]), Y["classes"][:30])
    with pytest.raises(ValueError, match="More than one case is labelled 1"):
        model.remove(1)
    assert len(model.remove(2).cases_) == 29


def test_rows_without_labels_continue_the_numbers():
    rows = X[["income", "height"]].to_numpy()
    model = estimator("classes").fit(rows[:30], Y["classes"][:30]).add(rows[30:32], ["late"] * 2)
    assert model.cases_.index.tolist() == list(range(32))


@each_task
@pytest.mark.filterwarnings("ignore:.*not seen")
def test_a_new_level_is_kept_and_is_gone_with_its_case(task, tmp_path):
    def saved_text(model):
        model.save(tmp_path / "model")
        with zipfile.ZipFile(tmp_path / "model") as archive:
            return b"".join(map(archive.read, archive.namelist()))

    row = NEW[:1].assign(region="Atlantis", income=43210.987).set_axis(["Ms Secret"])
    model = fitted(task).add(row, NEW_Y[task][:1])
    assert model.similar(row, same="region")["case"].tolist() == ["Ms Secret"]
    assert_allclose(model.transform(row), fitted(task).transform(row))
    secrets = [b"Atlantis", b"Ms Secret", np.float64(43210.987).tobytes()]
    assert all(secret in saved_text(model) for secret in secrets)
    model.remove("Ms Secret")
    assert not any(secret in saved_text(model) for secret in secrets)
    assert kdml.load(tmp_path / "model").cases_.equals(fitted(task).cases_)


def test_a_class_may_lose_all_its_cases():
    labels = Y["classes"].where(X["height"] < 185, "tall")
    model = estimator("classes").fit(X, labels).remove(X.index[labels == "tall"])
    assert (model.predict_proba(NEW[:20])[:, 2] == 0).all()
    assert np.isfinite(model.why(NEW[:2])["effect"]).all()
    assert set(model.similar(NEW[:1], per_class=1)["outcome"]) == {"late", "repaid"}
    assert "tall" not in model.audit()["suggested"].tolist()


def test_audit_judges_a_case_as_the_model_would_without_it():
    model = fitted("classes")
    for line in model.audit().query("finding == 'outcome'").head(3).itertuples():
        without = fitted("classes").remove(line.case)
        row = X.loc[[line.case]]
        shares = dict(zip(model.classes_, without.predict_proba(row)[0], strict=True))
        assert line.score == pytest.approx(1 - shares[line.outcome], abs=1e-4)
        assert line.suggested == without.predict(row)[0]
        witnesses = without.similar(row, where=f"outcome == '{line.suggested}'")
        assert line.other == witnesses["case"][0]


@each_task
def test_audit_puts_planted_mistakes_first(task):
    y = Y[task].copy()
    wrong = X.query("member").nlargest(40, "income").index[::8]
    y[wrong] = {"classes": "late", "amounts": -4, "prices": 150}[task]
    found = estimator(task).fit(X, y).audit()
    assert set(wrong) <= set(found["case"][:15])  # of 500; the noise makes mistakes of its own
    assert found["score"].between(0, 1).all()


@each_task
def test_audit_finds_near_duplicates_and_no_others(task):
    copies = X[:2].assign(income=X["income"][:2] + [0, 5]).set_axis(["copy", "near copy"])
    model = fitted(task)
    assert "duplicate" not in model.audit()["finding"].tolist()
    found = model.add(copies, Y[task][:2].to_numpy()).audit().query("finding == 'duplicate'")
    assert found[["case", "other", "evidence"]].to_numpy().tolist() == [
        ["copy", "loan 0-0", "the same cells, with the same outcome"],
        ["near copy", "loan 0-1", "differs only in 'income', with the same outcome"],
    ]
