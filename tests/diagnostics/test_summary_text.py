"""What a printed summary shows."""

import pandas as pd

import sojourn as sj
from sojourn.diagnostics.summaries.summary import Summary


def test_an_estimate_on_the_edge_is_rounded_onto_it_and_its_bound_is_not():
    row = {"estimate": 3e-12, "standard_error": 0.0, "lower": 0.0, "upper": 3.689e-7, "boundary": True}
    states = pd.DataFrame({"share": [1.0]}).rename_axis("state")
    shown = repr(Summary("", states, pd.DataFrame([row], ["transitions[0, 1]"]), ()))
    assert shown.splitlines()[-1].split()[2:] == ["0", "0", "0", "3.689e-07", "yes"]


def test_only_probabilities_are_rounded_to_three_decimals():
    model = sj.Model(1, [sj.Normal("`soil.probe`"), sj.Bernoulli("wet")])
    hmm = model.given({"soil.probe.mean": 2e-5, "soil.probe.sd": 1e-6, "wet.prob": 0.25})
    assert {"2e-05", "1e-06", "0.250"} <= set(repr(hmm).split())


def test_a_column_whose_name_reads_like_a_transition_keeps_its_digits():
    hmm = sj.Model(1, sj.Normal("`to do`")).given({"to do.mean": 2e-5, "to do.sd": 1e-6})
    assert {"2e-05", "1e-06", "1.000"} <= set(repr(hmm).split())
