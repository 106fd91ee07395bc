"""The examples in the docstrings of a summary, a check and a study's plots."""

import doctest

import pytest

import sojourn as sj
from sojourn.diagnostics.checks import Check
from sojourn.diagnostics.summaries.summary import Summary
from sojourn.report.plots.study import StudyPlots
from tests.study_models import normal


@pytest.mark.parametrize("kind", [Check, Summary, StudyPlots])
def test_the_example_runs(kind):
    hmm = normal()
    names = {"sj": sj, "hmm": hmm, "fit": sj.Model(2, sj.Normal("y")).fit(hmm.simulate(300, seed=0))}
    example = doctest.DocTestParser().get_doctest(kind.__doc__, names, kind.__name__, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
