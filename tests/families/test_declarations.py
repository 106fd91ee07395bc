"""What a family declares is kept by a subclass, unless that changes the likelihood."""

import numpy as np
import pytest

import sojourn as sj
from sojourn.families.base import FAMILIES
from sojourn.families.priors import Conjugacy, DefaultPrior
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Role, read_formula
from sojourn.model.emissions.linear_normal import LinearNormal


def subclass(base, **members):
    return type(f"My{base.__name__}", (base,), members, listed=False)


@pytest.mark.parametrize(
    ("base", "conjugacy"),
    [
        (sj.Normal, Conjugacy.NORMAL),
        (sj.LogNormal, Conjugacy.NORMAL),
        (sj.Poisson, Conjugacy.POISSON),
        (sj.Categorical, Conjugacy.CATEGORICAL),
    ],
)
def test_conjugacy_is_inherited_with_the_density(base, conjugacy):
    assert base("y").conjugacy is subclass(base)("y").conjugacy is conjugacy
    assert subclass(base, log_density=lambda self, y, **values: 0 * y)("y").conjugacy is None


def test_a_subclass_with_priors_of_its_own_is_not_conjugate():
    assert (
        subclass(sj.Normal, default_prior=lambda self, parameter: DefaultPrior.BY_LINK)("y").conjugacy is None
    )


def test_an_altered_family_is_not_conjugate():
    in_logs = subclass(sj.Normal, parameters=(sj.Parameter("mean", "log"), sj.Parameter("sd", "log")))
    altered = [
        in_logs("y"),
        sj.Ordinal("y"),
        sj.Normal("y", links={"mean": "log"}),
        sj.Normal("y", ar=1, stable=True),
        sj.Normal("y", censored_below=0),
        sj.Poisson("y", zero_inflated=True),
        sj.Mixture(sj.Normal("y")),
    ]
    assert [family.conjugacy for family in altered] == [None] * len(altered)
    assert not LinearNormal.serves(in_logs("y"))


def test_the_compiled_path_serves_a_subclass_only_with_the_same_density(monkeypatch):
    def laplace(self, y, mean, sd):
        return -np.abs(y - mean) / sd - np.log(2 * sd)

    assert LinearNormal.serves(subclass(sj.Normal)("y"))
    monkeypatch.setitem(FAMILIES, "MyNormal", own := subclass(sj.Normal, log_density=laplace))
    hmm = sj.Model(1, own("y")).given({"transitions": [[1]], "y.mean": [0], "y.sd": [1]})
    assert hmm.score({"y": [1.0, -2.0]}) == pytest.approx(-3 - 2 * np.log(2))


def test_default_priors_are_declared_or_follow_the_conventional_names():
    def priors(family):
        return [family.default_prior(parameter).name for parameter in family.parameters]

    assert priors(sj.Mixture(sj.StudentT("y"))) == ["LOCATION", "SD", "DEGREES_OF_FREEDOM", "BY_LINK"]
    assert priors(sj.NegativeBinomial("y")) == ["COUNT_RATE", "BY_LINK"]
    assert priors(sj.Gamma("y")) == ["BY_LINK", "BY_LINK"]
    parameters = (
        sj.Parameter("centre", "identity"),
        sj.Parameter("width", "log", prior=DefaultPrior.SD),
        sj.Parameter("df", "log"),
    )
    assert priors(subclass(sj.Family, parameters=parameters)("y")) == ["LOCATION", "SD", "DEGREES_OF_FREEDOM"]


def test_terms_take_the_role_of_their_formula():
    design = Design([read_formula("x"), read_formula("lag(y)", Role.LAG)], {})
    assert [term.role for term in design.terms] == [Role.COVARIATE, Role.LAG]
