"""The task that a target asks for, its order, and the columns that give it away."""

import numpy as np
import pandas as pd
import pytest

import kdml
from kdml._io import ReadOptions, read_training
from kdml._table import check_amounts, check_order, check_training, infer_task

N = 420
RANDOM = np.random.default_rng(0)
ROWS = np.arange(N)
NOISE = RANDOM.normal(size=N)
X = pd.DataFrame({"area": RANDOM.uniform(30, 90, N).round(1), "floor": RANDOM.integers(6, size=N)})
RENT = (300 + 2 * X["area"] + 8 * NOISE).round(2).rename("rent")
BAND = pd.qcut(RENT, 3, ["low", "mid", "high"]).astype(str).rename("band")
DEAR = (RENT > 420).rename("dear")
PLACE = (X["area"] // 15).astype(int) * 6 + X["floor"]  # 24 patches of the table


@pytest.mark.parametrize(
    ("y", "task"),
    [
        pytest.param(RENT.round().astype(int), "amounts", id="whole prices"),
        pytest.param((RENT / 5).round() * 50, "amounts", id="round prices"),
        pytest.param(18 + ROWS % 42, "amounts", id="ages that no column explains"),
        pytest.param(ROWS % 25 - 12, "amounts", id="signed"),
        pytest.param(1 + ROWS % 9 / 2, "amounts", id="half stars"),
        pytest.param(RENT[:15].round(), "amounts", id="a short table"),
        pytest.param(1 + ROWS % 5, "classes", id="stars"),
        pytest.param(1000.0 * (1 + ROWS % 20), "classes", id="twenty"),
        pytest.param(RANDOM.permutation(800)[PLACE], "classes", id="scattered codes"),
        pytest.param(RANDOM.permutation(24)[PLACE % 24], "classes", id="codes from 0"),
        pytest.param([f"K{place}" for place in PLACE], "classes", id="words"),
    ],
)
def test_the_library_and_a_file_agree_on_the_task(y, task, tmp_path):
    table = X[: len(y)]
    table.assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    assert infer_task(y, table) == task
    assert read_training(str(tmp_path / "table.csv"), ReadOptions(target="y")).task == task


def test_repeated_customers_do_not_make_their_amounts_codes():
    rows = ROWS % 60
    assert infer_task(RENT.round().to_numpy()[rows], X.iloc[rows]) == "amounts"


def checked(table, y):
    check = check_amounts if infer_task(y, table) == "amounts" else check_training
    return check(table, y, leave_out=True)


def numbered(y, by, name, numbers=ROWS):
    """Sort the table by some values, and then number its rows."""
    order = np.argsort(np.asarray(by), kind="stable")
    return X.iloc[order].assign(**{name: numbers}), y.iloc[order]


def shuffled_part(table, y):
    rows = np.random.default_rng(1).permutation(N)[:300]
    return table.iloc[rows], y.iloc[rows]


def with_column(y, name, values):
    return X.assign(**{name: values}), y


LEAKS = {
    "sorted by class": numbered(BAND, BAND, "n"),
    "sorted by amount": numbered(RENT, -RENT, "lfd"),
    "sorted by a column": numbered(RENT, X["area"], "n"),
    "not sorted": numbered(BAND, ROWS, "n"),
    "in tens, falling": numbered(BAND, BAND, "n", 9000 - 10 * ROWS),
    "after a split": shuffled_part(*numbered(BAND, BAND, "n")),
    "IDs with holes": numbered(BAND, BAND, "CustomerID", RANDOM.integers(1, 99, N).cumsum()),
    "a saved index": numbered(RENT, RENT + 9 * NOISE[::-1], "Unnamed: 0"),
    "the amount": with_column(RENT, "c", RENT),
    "the amount with gaps": with_column(RENT, "c", RENT.where(ROWS % 3 > 0)),
    "the amount as text": with_column(RENT, "c", RENT.astype(str)),
    "in another currency": with_column(RENT, "c", (1.1 * RENT).round()),
    "its logarithm": with_column(RENT, "c", np.log(RENT)),
    "the class": with_column(BAND, "c", BAND.str.upper()),
    "two classes": with_column(DEAR, "c", DEAR),
    "the class's code": with_column(BAND, "band_code", pd.factorize(BAND)[0]),
}
DRIFTING = RENT + ROWS / 10
FAIR = {
    "years": with_column(RENT, "Jahr", 1700 + ROWS % 400),
    "a named clock": numbered(BAND, BAND, "week"),
    "a clock with a trend": with_column(DRIFTING, "Woche", ROWS),
    "a clock with seasons": with_column(RENT + 60 * np.sin(ROWS / 5), "Woche", ROWS),
    "dates": numbered(RENT, RENT, "sold", pd.date_range("2020", periods=N)),
    "a sorted measure": numbered(DEAR, RENT, "income", RANDOM.integers(1, 99, N).cumsum()),
    "a tick box": with_column(DEAR, "signed", np.where(DEAR, "x", None)),
    "a tick box of the same name": with_column(DEAR, "dear", np.where(DEAR, "x", None)),
    "a flag": with_column(DEAR.map({True: "yes", False: "no"}), "signed", DEAR),
    "a level for each class": with_column(BAND, "genotype", pd.factorize(BAND)[0]),
    "a formula": (X[["floor", "area"]], 3 * X["area"] + 1),
    "the only cause": (X[["floor"]].assign(x=ROWS), pd.Series(ROWS > 200)),
}


@pytest.mark.parametrize("name", LEAKS)
@pytest.mark.filterwarnings("ignore:.*as text")
def test_a_counter_or_a_copy_is_left_out(name):
    table, y = LEAKS[name]
    with pytest.warns(kdml.TableWarning, match=f"'{table.columns[-1]}'.* is left out"):
        training = checked(table, y)
    assert [column.left_out for column in training.schema.columns] == [False, False, True]
    for new in (table, table[:1], table[X.columns]):
        np.testing.assert_array_equal(training.schema.encode(new), training.table[: len(new)])
    assert np.isnan(training.table[:, 2]).all()


@pytest.mark.parametrize("name", FAIR)
@pytest.mark.filterwarnings("ignore:.*gives the target exactly")
def test_a_fair_column_is_kept(name):
    assert not any(column.left_out for column in checked(*FAIR[name]).schema.columns)


def test_a_table_of_nothing_but_leaks_is_refused():
    with pytest.warns(kdml.TableWarning), pytest.raises(ValueError, match="'id'.*no other column"):
        checked(pd.DataFrame({"id": ROWS}), BAND)


def test_the_papers_learners_use_the_columns_that_they_are_given():
    with pytest.warns(kdml.TableWarning, match="'n' looks like a row number"):
        training = check_training(*LEAKS["sorted by class"])
    assert training.table[:, 2].tolist() == ROWS.tolist()


def test_a_target_in_another_order_is_refused():
    table, y = shuffled_part(X, RENT)
    for pair in ((X, RENT.sort_values()), (table, y.sort_index()), (X.drop(3), RENT.drop(90))):
        with pytest.raises(ValueError, match="another order"):
            check_amounts(*pair)
    with pytest.raises(ValueError, match="another order"):
        check_training(X, BAND.sort_values().to_frame()["band"])


def test_a_target_without_rival_labels_is_paired_by_position():
    table, y = shuffled_part(X, RENT)
    for pair in ((table, y), (table.reset_index(), y), (table, y.reset_index(drop=True))):
        assert check_order(*pair) is None
    assert check_amounts(X.to_numpy(), RENT[::-1]).amounts[0] == RENT.iloc[-1]
