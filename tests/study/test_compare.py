"""`kdml.study` as a researcher uses it."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import kdml
from experiments import results
from kdml import datasets, study
from kdml.study import protocol, stored
from kdml.study.splits import Cell, split

WINE = {"wine": datasets.load("wine")}


def compare(methods, tables=WINE, n_folds=3, n_repeats=1, **options):
    return study.compare(methods, tables, n_folds, n_repeats, progress=False, **options)


class Marked(ClassifierMixin, BaseEstimator):
    """Leaves its process id in a file at each fit, and raises `error` at the second one."""

    def __init__(self, file, answer=0, error=None):
        self.file = file
        self.answer = answer
        self.error = error

    def fit(self, X, y):
        with open(self.file, "a") as marks:
            marks.write(f"{os.getpid()}\n")
        if self.error and len(fits(self.file)) == 2:
            raise self.error("no luck")
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.classes_[self.answer])


def fits(file):
    return [int(pid) for pid in Path(file).read_text().split()]


def test_errors_are_those_of_scikit_learns_cross_validation():
    folds = compare({"lda": LinearDiscriminantAnalysis()}, n_folds=4, n_repeats=2)
    assert list(folds) == ["dataset", "method", "repeat", "fold", "error"]
    for repeat, own in folds.groupby("repeat"):
        cv = StratifiedKFold(4, shuffle=True, random_state=repeat)
        scores = cross_val_score(LinearDiscriminantAnalysis(), *WINE["wine"], cv=cv)
        assert_allclose(own["error"], 100 * (1 - scores))


@pytest.mark.parametrize("name", ["glass", "car", "soybean"])
def test_folds_are_scikit_learns_also_with_a_rare_class(name):
    _, y = datasets.load(name)
    with warnings.catch_warnings(action="ignore"):
        theirs = list(StratifiedKFold(10, shuffle=True, random_state=2).split(y, y))
    for fold, (_, test) in enumerate(theirs):
        assert_array_equal(split(Cell(name, "", "10-fold", 2, fold), y)[1], test)


def test_the_shipped_folds_are_those_in_results():
    assert stored.FILE.read_bytes() == (results.RESULTS / "table2_folds.csv").read_bytes()


def test_table_2_costs_no_fit(monkeypatch):
    monkeypatch.setattr("sklearn.pipeline.Pipeline.fit", None)
    folds = study.compare(study.methods() | study.methods("held_out"))
    table2 = results.read_table("table2").query("protocol == '5-fold'")
    both = table2.merge(study.summarise(folds), on=["dataset", "method"])
    assert len(both) == 70
    assert_allclose(both["mean_x"], both["mean_y"], atol=0.006)


@pytest.mark.parametrize("name", protocol.TABLES)
def test_a_packaged_table_read_as_a_file_costs_no_fit(name, monkeypatch):
    monkeypatch.setattr("sklearn.pipeline.Pipeline.fit", None)
    X = kdml.read_table(name, target="class")
    y = X.pop("class")
    assert len(compare(study.methods(), {"mine": (X, y)}, n_folds=5)) == 7 * 5


def test_a_transformer_gets_the_baselines_codes_and_vote():
    tables = {name: datasets.load(name) for name in ("wine", "heart", "balance_scale")}
    methods = {"Euclidean": study.methods()["Euclidean"], "nothing": FunctionTransformer()}
    differences = study.versus(compare(methods, tables, n_folds=5), "Euclidean")
    assert differences["dataset"].tolist() == [*tables, "all tables"]
    assert differences[["difference", "low", "high", "p"]].to_numpy().tolist() == [[0, 0, 0, 1]] * 4


def test_a_stored_fold_serves_only_its_own_method_and_table():
    X, y = WINE["wine"]
    euclidean = study.methods()["Euclidean"]

    def mean(method, table):
        return compare({"Euclidean": method}, {"wine": table}, n_folds=5)["error"].mean()

    assert mean(euclidean, (X, y)) > 25
    assert mean(euclidean, (X / X.std(), y)) < 8
    assert mean(euclidean, (X, y.sample(frac=1, random_state=0).to_numpy())) > 50
    assert mean(euclidean.set_params(onehot__numbers=StandardScaler()), (X, y)) < 8


def test_a_method_that_reads_tables_gets_the_table_itself():
    by_name = make_column_transformer((StandardScaler(), ["age", "chest_pain"]))
    features = protocol.features("S")
    search = GridSearchCV(study.methods()["Euclidean"], {"knn__n_neighbors": [3]}, cv=2)
    chosen = {"by name": by_name, "features": features, "search": search}
    folds = compare(chosen, {"heart": datasets.load("heart")}, n_folds=5)
    errors = folds.groupby("method")["error"].apply(list)
    known = results.read_folds("table2").merge(results.read_folds("ablation"), how="outer")
    known = known.query("dataset == 'heart' and protocol == '5-fold' and repeat == 0")
    expected = known.sort_values("fold").groupby("method")["error"].apply(list)
    assert_allclose(errors["features"], expected["Features_S"])
    assert_allclose(errors["search"], expected["Euclidean"])
    assert np.mean(errors["by name"]) < 45


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_an_untidy_table_gives_the_errors_of_its_tidy_form(output):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    tidy = pd.DataFrame({"size": rng.integers(0, 9, 60) + 3.0 * y, "day": rng.normal(size=60)})
    tidy["day"] = (3 * tidy["day"]).round()
    tidy["colour"] = rng.choice(["red", "blue"], 60)
    tidy.loc[::7, ["size", "colour"]] = np.nan
    untidy = pd.DataFrame({0: tidy["size"].astype("Int64"), "id": [f"c{i}" for i in range(60)]})
    untidy["day"] = pd.Timestamp("1970-01-01") + pd.to_timedelta(tidy["day"], "D")
    untidy["colour"] = tidy["colour"].astype(object).fillna(pd.NA)
    untidy.index = ["same label"] * 60
    words = np.where(y, "yes", "no").tolist()
    tables = {"tidy": (tidy, y), "untidy": (untidy, words), "polars": (pl.from_pandas(tidy), y)}
    chosen = {name: study.methods()[name] for name in ("Euclidean", "ITML")}
    with (
        sklearn.config_context(transform_output=output),
        pytest.warns(kdml.TableWarning, match="'id' looks like an ID") as caught,
    ):
        folds = compare(chosen | {"scaled": StandardScaler()}, tables)
    assert len(caught) == 1
    errors = folds.groupby("dataset")["error"].apply(list)
    assert errors["untidy"] == errors["polars"] == errors["tidy"]
    assert 0 < np.mean(errors["tidy"]) < 50


def test_an_array_stays_an_array_and_a_method_need_not_inherit():
    class FirstColumn:
        def fit(self, X, y):
            return self

        def transform(self, X):
            return X[:, :1]

    X, y = WINE["wine"]
    plain = compare({"m": FirstColumn()}, {"t": (X.to_numpy(), y)})
    assert_frame_equal(plain, compare({"m": FunctionTransformer()}, {"t": (X.iloc[:, :1], y)}))


def test_a_failing_method_is_named_and_the_other_folds_are_kept(tmp_path):
    chosen = {"mine": Marked(tmp_path / "fits", error=ValueError), "scaled": StandardScaler()}
    message = "'mine' failed on the table 'wine', in fold 1 of repeat 0: ValueError: no luck"
    with pytest.raises(RuntimeError, match=message) as caught:
        compare(chosen, cache=tmp_path / "cache")
    whole = compare(chosen, cache=tmp_path / "cache")
    assert len(fits(tmp_path / "fits")) == 3 + 1
    assert_frame_equal(caught.value.folds, whole.drop(index=1).reset_index(drop=True))


def test_an_interrupted_comparison_resumes(tmp_path):
    chosen = {"mine": Marked(tmp_path / "fits", error=KeyboardInterrupt)}
    with pytest.raises(KeyboardInterrupt):
        compare(chosen, cache=tmp_path)
    assert len(compare(chosen, cache=tmp_path)) == 3
    assert len(fits(tmp_path / "fits")) == 2 + 2


def test_the_cache_notices_another_parameter_table_or_split(tmp_path):
    X, y = WINE["wine"]
    file = tmp_path / "fits"
    file.touch()

    def new_fits(answer=0, table=(X, y), n_folds=3):
        before = len(fits(file))
        compare({"mine": Marked(file, answer)}, {"wine": table}, n_folds, cache=tmp_path)
        return len(fits(file)) - before

    assert new_fits() == 3
    assert new_fits(table=(X.copy(), list(y))) == 0
    assert new_fits(answer=1) == 3
    assert new_fits(n_folds=4) == 4
    assert new_fits(table=(X.replace(X.iloc[5, 0], 0.0), y)) == 3
    assert new_fits(table=(X, y[::-1].to_numpy())) == 3


def test_a_damaged_cache_costs_only_its_folds(tmp_path):
    chosen = {"mine": Marked(tmp_path / "fits")}
    first = compare(chosen, cache=tmp_path / "cache")
    next((tmp_path / "cache").iterdir()).write_text('{"err')
    assert_frame_equal(compare(chosen, cache=tmp_path / "cache"), first)
    assert len(fits(tmp_path / "fits")) == 3 + 1


NOTEBOOK = """
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

POWER = 1


def spread(X):
    return np.std(X, axis=0) ** POWER


class Mine(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.spread_ = self.measure(np.asarray(X))
        return self

    @staticmethod
    def measure(X):
        return spread(X)

    def transform(self, X):
        return np.asarray(X) / self.spread_
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [("X) / self", "X) * self"), ("np.std", "np.size"), ("= 1", "= 0"), ("n spread(X)", "n 1")],
)
def test_the_cache_notices_an_edit_in_a_notebook(tmp_path, old, new):
    def run(source, cell):
        notebook = {"__name__": "__main__"}
        exec(compile(source, cell, "exec"), notebook)
        return compare({"mine": notebook["Mine"]()}, cache=tmp_path)["error"].mean()

    assert run(NOTEBOOK, "cell 1") == run("# run again\n" + NOTEBOOK, "cell 2") < 8
    assert len(list(tmp_path.iterdir())) == 3
    assert run(NOTEBOOK.replace(old, new), "cell 3") > 20


def test_the_cache_serves_a_later_session(tmp_path):
    call = "study.compare({'mine': Mine()}, {'t': datasets.load('heart')}, 2, 1, 'cache')"
    script = f"{NOTEBOOK}\nfrom kdml import datasets, study\n{call}"
    runs = [
        subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
        )
        for _ in range(2)
    ]
    assert b"2/2" in runs[0].stderr
    assert len(list((tmp_path / "cache").iterdir())) == 2


def test_dask_runs_a_class_from_a_notebook(tmp_path):
    notebook = {"__name__": "__main__", "FOLDER": tmp_path}
    mark = "import os; (FOLDER / f'{os.getpid()}.pid').touch(); return self\n"
    exec(NOTEBOOK.replace("return self\n", mark), notebook)
    chosen = {"mine": notebook["Mine"]()}
    with (
        LocalCluster(
            host="127.0.0.1",
            n_workers=1,
            threads_per_worker=2,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            local_directory=tmp_path,
        ) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        folds = compare(chosen)
        assert [int(file.stem) for file in tmp_path.glob("*.pid")] == [cluster.workers[0].pid]
    assert_frame_equal(folds, compare(chosen))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": StandardScaler()}, "methods should be a dict"),
        ({"methods": {}}, "methods is empty"),
        ({"methods": {"m": StandardScaler}}, "'m' is a class"),
        ({"methods": {"m": Ridge()}}, "'m' is neither a classifier nor a transformer"),
        ({"methods": {"m": "LMNN"}}, "'m' is neither"),
        ({"tables": WINE["wine"]}, "tables should be a dict"),
        ({"tables": {"t": WINE["wine"][0]}}, "'t' should be a pair"),
        ({"tables": {"t": (np.eye(3), [0, 1])}}, "'t' cannot be used"),
        ({"tables": {"t": (np.eye(3), [0, 1, None])}}, "'t' cannot be used.*missing label"),
        ({"n_folds": 1}, "n_folds"),
        ({"n_folds": 179}, "'wine' has 178 rows"),
        ({"n_repeats": 0}, "n_repeats"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(**({"methods": {"m": StandardScaler()}} | arguments))


def made_up(n_methods, n_tables):
    levels = [[f"${t}_$" for t in range(n_tables)], [f"${m}_$" for m in range(n_methods)]]
    names = ["dataset", "method", "repeat", "fold"]
    folds = pd.MultiIndex.from_product([*levels, [0], range(4)], names=names).to_frame(index=False)
    return folds.assign(error=np.random.default_rng(0).uniform(0, 9, len(folds)))


def test_versus_uses_the_corrected_variance_on_the_tables_that_are_shared():
    folds = made_up(2, 2)[:-4]
    difference = folds["error"][4:8].to_numpy() - folds["error"][:4].to_numpy()
    half_width = 3.182446 * np.sqrt(difference.var(ddof=1) * (1 / 4 + 1 / 3))
    found = study.versus(folds, "$0_$")
    assert found["dataset"].tolist() == ["$0_$", "all tables"]
    assert_allclose(found["high"], difference.mean() + half_width, rtol=1e-6)
    with pytest.raises(ValueError, match="no folds of 'LMNN'"):
        study.versus(folds, "LMNN")


@pytest.mark.parametrize(("n_methods", "n_tables", "n_panels"), [(1, 1, 1), (12, 5, 6)])
def test_plot_has_a_panel_for_each_table_and_a_mark_for_each_method(n_methods, n_tables, n_panels):
    folds = made_up(n_methods, n_tables)
    figure = study.plot(folds)
    figure.canvas.draw()  # the names would not parse as mathematics
    assert len(figure.axes) == n_panels
    means = folds.groupby("method", sort=False)["error"].mean()
    assert_allclose(figure.axes[-1].lines[0].get_xdata().astype(float), means)
    plt.close(figure)
