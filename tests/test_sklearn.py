"""The estimators, under scikit-learn's checks and in its pipelines and searches."""

import doctest
import pickle
import runpy
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import sojourn as sj
from sojourn import sklearn
from sojourn.sklearn import HMMClassifier, HMMSegmenter

IN_ORDER = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "a row's state depends on the others",
)


def truth(stay):
    values = {"transitions": [[stay, 1 - stay], [1 - stay, stay]], "y.mean": [0, 5], "y.sd": 1}
    return sj.Model(2, sj.Normal("y"), sequence="id").given(values)


def labelled(lengths):
    """Classes that differ only in their dynamics."""
    stays = np.resize([0.9, 0.9, 0.3], len(lengths))
    pairs = enumerate(zip(stays, lengths, strict=True))
    return [truth(stay).simulate(n, seed=k)[["y"]] for k, (stay, n) in pairs], np.where(
        stays > 0.5, "calm", "busy"
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "excused"), [(HMMClassifier, {}), (HMMSegmenter, IN_ORDER)])
def test_the_checks_of_scikit_learn(kind, excused):
    check_estimator(kind(2, starts=1, max_iterations=5), expected_failed_checks=excused)


def test_a_search_over_sequences_of_any_length_finds_the_states():
    X, y = labelled(range(40, 58))
    search = GridSearchCV(HMMClassifier(starts=1), {"states": [1, 2]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"states": 2} and search.best_score_ > 0.9
    fitted = pickle.loads(pickle.dumps(search.best_estimator_))
    short = [part[:4] for part in X]
    joint = [[hmm.score(part) for hmm in fitted.hmms_] for part in short] + np.log([1 / 3, 2 / 3])
    np.testing.assert_allclose(fitted.predict_proba(short), softmax(joint, axis=1))


def test_every_form_of_sequences_gives_one_answer():
    X, y = labelled([30] * 6)
    cube = np.array(X)
    forms = [
        X,
        cube,
        cube.tolist(),
        cube[..., 0],
        list(cube[..., 0]),
        pd.DataFrame(cube[..., 0]),
        pd.Series(X),
    ]
    forms.append([pl.from_pandas(part) for part in X])
    first, *others = (HMMClassifier(2, starts=1).fit(form, y).predict_joint_log_proba(form) for form in forms)
    np.testing.assert_allclose(others, [first] * len(others))


def test_a_class_knows_the_labels_that_only_another_has_shown():
    X, y = [list("abab"), list("babab"), list("accca"), list("cac")], [0, 0, 1, 1]
    fitted = clone(HMMClassifier(1, sj.Categorical("letter"))).fit(X, y)
    assert fitted.predict([list("ab"), list("cca")]).tolist() == [0, 1]
    assert fitted.predict([list("ab"), list("ca")]).tolist() == [0, 1]


def test_a_rare_class_gets_fewer_states_or_is_named():
    X, y = labelled([40, 40, 4])
    with pytest.warns(sj.SojournWarning, match="class 'busy' has 1 state, not 2"):
        assert [len(hmm.states) for hmm in HMMClassifier(2, starts=1).fit(X, y).hmms_] == [1, 2]
    with pytest.raises(sj.SojournError, match="class 'busy' cannot be fitted"):
        HMMClassifier(2, starts=1).fit([*X[:2], X[2][:1]], y)


def test_a_segmenter_in_a_pipeline_equals_the_model():
    data = truth(0.9).simulate(100, 2, seed=0)
    pipeline = make_pipeline(StandardScaler(), HMMSegmenter(2, starts=1))
    pipeline.fit(data[["y"]], hmmsegmenter__lengths=[100, 100])
    fit = sj.Model(2, sj.Normal("y"), sequence="id").fit(data, starts=1)
    np.testing.assert_array_equal(pipeline.predict(data[["y"]], lengths=[100, 100]), fit.decode())
    np.testing.assert_allclose(
        pipeline.predict_proba(data[["y"]], lengths=[100, 100]), fit.smoothed(), atol=1e-4
    )
    with pytest.raises(sj.SojournError, match="lengths="):
        HMMSegmenter(2).fit(data[["y"]], [100, 100])


def test_a_search_holds_out_whole_sequences_of_a_frame():
    data = truth(0.9).simulate(50, 4, seed=0)[["id", "y"]].rename(columns={"y": "speed (m/s)"})
    segmenter = HMMSegmenter(options={"sequence": "id"}, starts=1)
    search = GridSearchCV(segmenter, {"states": [1, ["slow", "fast"]]}, cv=GroupKFold(2), error_score="raise")
    best = search.fit(data, groups=data.id).best_estimator_
    assert set(best.predict(data)) == {"slow", "fast"}
    assert best.score(data) == pytest.approx(best.score_samples(data).mean())


def test_without_scikit_learn_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(ImportError, match=r"sojourn\[sklearn\]"):
        runpy.run_path(sklearn.__file__)


def test_the_examples_run():
    text = "\n".join(item.__doc__ for item in (sklearn, HMMSegmenter, HMMClassifier))
    test = doctest.DocTestParser().get_doctest(text, {}, "sklearn", None, None)
    assert not doctest.DocTestRunner().run(test).failed
