"""Every public name has a numpydoc docstring that matches its signature, and an example that runs."""

import doctest
import inspect
import re
from functools import cached_property

import matplotlib.pyplot as plt
import pytest

import sojourn as sj
from sojourn.api.plots import Plots
from sojourn.api.study import Replication
from sojourn.families.base import FAMILIES

# Users are given these, and never call their constructors.
RESULTS = (sj.HMM, sj.Fit, sj.Posterior, sj.Forecast, sj.Ranking, sj.Tracker, sj.Plan, sj.StudyResult)
RESULTS += (sj.Fleet, Plots, Replication)


def public():
    """By qualified name: what sojourn exports, what its API returns, and what a family's author writes."""
    found = {item.__name__: item for item in (*(getattr(sj, name) for name in sj.__all__), *RESULTS)}
    of_api = [item for item in found.values() if item.__module__.startswith("sojourn.api")]
    bases = {base for item in of_api if inspect.isclass(item) for base in item.__mro__}
    owners = [base for base in bases if base.__module__.startswith("sojourn")]
    for owner in (*owners, sj.Family):
        for name, member in vars(owner).items():
            is_code = inspect.isroutine(member) or isinstance(member, property | cached_property)
            if is_code and (name == "__call__" or not name.startswith("_")):
                found[f"{owner.__name__}.{name}"] = getattr(owner, name)
    return dict(sorted(found.items()))


PUBLIC = public()


def section(item, title):
    """Its text, or None."""
    match = re.search(rf"^{title}\n-+\n(.*?)(?=^\w+\n-+$|\Z)", inspect.cleandoc(item.__doc__), re.M | re.S)
    return match and match[1]


def run_examples(name, text, names):
    """Returns the names, with those that the examples add."""
    test = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    runner, report = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE), []
    failed, attempted = runner.run(test, out=report.append, clear_globs=False)
    assert attempted and not failed, "".join(report)
    return test.globs


@pytest.fixture(scope="module")
def names():
    return run_examples("sojourn", sj.__doc__, {"__name__": "__main__"})


@pytest.mark.parametrize("name", PUBLIC)
def test_the_sections_match_the_signature(name):
    item = PUBLIC[name]
    assert item.__doc__ and section(item, "Examples")
    if isinstance(item, property | cached_property):
        assert section(item, "Returns")
    elif item not in (*RESULTS, sj.SojournError, sj.SojournWarning):
        signature = inspect.signature(item)
        headings = re.findall(r"^\S[^:\n]*", section(item, "Parameters") or "", re.M)
        documented = [word for heading in headings for word in re.findall(r"\w+", heading)]
        assert documented == [parameter for parameter in signature.parameters if parameter != "self"]
        if not inspect.isclass(item):
            assert bool(section(item, "Returns")) == (signature.return_annotation not in (None, "None"))


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, names, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    request.addfinalizer(lambda: FAMILIES.pop("Exponential", None))
    run_examples(name, section(PUBLIC[name], "Examples") or "", names)
