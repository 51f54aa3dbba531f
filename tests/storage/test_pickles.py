"""A pickle is an estimator's record, and still carries all that a user has put into it."""

import copy
import io
import pickle
import pkgutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA

import kdml
from kdml._storage import ESTIMATORS, FORMAT, restore

FIXTURES = Path(__file__).parents[1] / "fixtures"
X, y = (part[::6] for part in kdml.datasets.load("wine"))
X = X.iloc[:, :3]
COPIERS = [copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]


@pytest.fixture(scope="module")
def fitted():
    outcomes = {"KDMLRegressor": np.arange(len(y)) / 2}
    return {name: getattr(kdml, name)().fit(X, outcomes.get(name, y)) for name in ESTIMATORS}


def our_names(thing):
    """Return the classes and functions of kdml that a pickle of `thing` imports."""
    names = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Watching(io.BytesIO(pickle.dumps(thing))).load()
    return {name for name in names if name.startswith("kdml")}


def attributes(estimator):
    return vars(estimator).keys() - {"file_info_", "metadata_", "_sklearn_output_config"}


def test_a_pickle_names_nothing_that_could_move(fitted):
    pipeline = kdml.study.methods()["Euclidean"].fit(X, y)
    things = [fitted, clone(fitted), fitted["LMNN"].get_metric(), pipeline, kdml.study.methods()]
    things.append(kdml.load(FIXTURES / "format1.kdml"))
    assert our_names(things) == {"kdml._storage.restore"}
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(X), pipeline.predict(X))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_record_holds_all_that_fit_learned(name, fitted):
    assert attributes(restore(fitted[name].__record__())) == attributes(fitted[name])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_what_a_release_stored_has_every_attribute_of_today(name, fitted):
    for path in FIXTURES.glob(f"*/{name}.*"):
        old = kdml.load(path) if path.suffix == ".kdml" else pickle.loads(path.read_bytes())
        assert attributes(old) == attributes(fitted[name]), path


def test_old_parameters_keep_their_meaning():
    unfitted = pickle.loads((FIXTURES / "release2" / "unfitted.pkl").read_bytes())
    assert unfitted["LMNN"].penalty == unfitted["ITML"].shrinkage == 0
    assert unfitted["EnergyClassifier"].lmnn.penalty == 0
    assert unfitted["KDML"].max_rounds == 10
    assert unfitted["KDMLRegressor"].max_samples is None
    assert kdml.load(FIXTURES / "release2" / "KDMLClassifier_capped.kdml").max_samples < 10_000

    old = kdml.load(FIXTURES / "release2" / "KDML.kdml")
    root_of_width = old.learner_.n_features_in_**0.5
    assert old.learner.penalty == old.learner_.penalty_ == pytest.approx(root_of_width)
    assert old.learner_.shrinkage_ == 0
    assert_array_equal(old.learner_.scale_, 1)


@pytest.mark.parametrize("copied", COPIERS)
def test_what_the_user_added_comes_along(copied):
    learner = PCA(2).set_output(transform="pandas")
    model = kdml.KDML(learner=learner, max_rounds=0, random_state=np.random.RandomState(0))
    model.set_output(transform="pandas").fit(X, y)
    model.metadata_ = {"when": pd.Timestamp(0)}
    model.note = "spring"
    again = copied(model)
    pd.testing.assert_frame_equal(again.transform(X), model.transform(X))
    assert (again.metadata_, again.note) == (model.metadata_, "spring")
    assert_array_equal(again.random_state.get_state()[1], model.random_state.get_state()[1])


class Counting(kdml.LMNN):
    def __init__(self, label="steps", penalty=1.0):
        super().__init__(penalty=penalty, callback=self.count)
        self.label = label

    def count(self, L, n_iter):
        self.n_steps = n_iter


class Locking(kdml.KDMLClassifier):
    """It pickles itself as Python's manual shows, without a call to its base."""

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


@pytest.mark.parametrize("copied", COPIERS[1:])
def test_a_subclass_keeps_its_class_and_its_own_ways(copied):
    counting = copied(Counting("mine").fit(X, y))
    assert (type(counting), counting.label) == (Counting, "mine")
    assert counting.callback.__self__ is counting

    locking = Locking().fit(X, y)
    locking.lock = threading.Lock()
    again = copied(locking)
    assert again.lock is not locking.lock
    assert_array_equal(again.predict_proba(X), locking.predict_proba(X))
    assert our_names([counting, locking]) == {"kdml._storage.restore"}


def test_a_subclass_that_a_release_pickled_opens():
    class AsSubclass(pickle.Unpickler):
        def find_class(self, module, name):
            return Counting if name == "LMNN" else super().find_class(module, name)

    content = (FIXTURES / "release1" / "LMNN.pkl").read_bytes()
    model = AsSubclass(io.BytesIO(content)).load()
    assert (type(model), model.n_passes) == (Counting, 1)
    assert_array_equal(model.components_, pickle.loads(content).components_)


@pytest.mark.parametrize(
    ("old", "today"),
    [
        ("kdml._estimators.columns:TableWarning", "kdml:TableWarning"),
        ("kdml._estimators.evaluation:evaluate", "kdml:evaluate"),
        ("kdml._estimators.model_file:load", "kdml:load"),
        ("kdml._cases.evaluation:evaluate", "kdml:evaluate"),
        ("kdml._core.density:Densities", "kdml.paper:Densities"),
        ("kdml._core.distances:distance_blocks", "kdml.paper:distance_blocks"),
        ("kdml._core.ties:knn_predict", "kdml.paper:knn_predict"),
        ("kdml._loading:load", "kdml:load"),
        ("kdml._io.read:read_table", "kdml:read_table"),
    ],
)
def test_a_public_name_is_found_where_a_release_pickled_it(old, today):
    assert pickle.loads(f"c{old}\n.".replace(":", "\n").encode()) is pkgutil.resolve_name(today)


def test_a_newer_pickle_is_refused():
    record = kdml.LMNN().__record__() | {"format": FORMAT + 1, "kdml": "7.1"}
    with pytest.raises(ValueError, match="pickled by kdml 7.1, in the newer format.*Upgrade"):
        restore(record)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_metadata_is_saved(name, fitted, tmp_path):
    model = copy.copy(fitted[name])
    model.metadata_ = {"made for": "the spring survey", "array": [1, None]}
    model.save(tmp_path / "saved.kdml")
    assert kdml.load(tmp_path / "saved.kdml").metadata_ == model.metadata_
