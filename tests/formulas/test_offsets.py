"""An offset is added with the coefficient 1, or refused."""

import numpy as np
import pytest

import sojourn as sj


@pytest.mark.parametrize(
    "formula", ["offset(x):g", "offset(x)*g", "g/offset(x)", "g - offset(x)", "(g + offset(x))^2"]
)
def test_an_offset_that_is_not_simply_added_is_refused_wherever_a_formula_goes(formula):
    plain, mixture = sj.Normal("y"), sj.Mixture(sj.Normal("y", mean=formula), 2)
    for arguments in (
        [sj.Normal("y", mean=formula)],
        [mixture],
        [plain, sj.Transitions(stay=formula)],
        [plain, None, formula],
    ):
        with pytest.raises(sj.SojournError, match=r"offset\(x\) must be added as a term of its own"):
            sj.Model(2, *arguments)


def test_arithmetic_goes_inside_it():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 100))
    fit = sj.Model(1, sj.Normal("y", mean="offset(-x * z)")).fit({"x": x, "z": z, "y": noise - x * z})
    assert fit.parameters["y.mean"] == pytest.approx([noise.mean()], abs=1e-5)
