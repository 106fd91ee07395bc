"""Small truths and quick estimators for the tests of studies and plans."""

import sojourn as sj

MOVES = [[0.9, 0.1], [0.2, 0.8]]
QUICK = sj.Gibbs(draws=150, burn_in=50)
FEW_STARTS = sj.MaximumLikelihood(starts=1)


def normal(mean=(1, 4), sd=(1, 1), **options):
    start = {"initial": [0.5, 0.5]} if options.get("initial") == "free" else {}
    return sj.Model(2, sj.Normal("y"), **options).given(
        {"transitions": MOVES, "y.mean": mean, "y.sd": sd} | start
    )


def truth(emission, values, transitions=None, **options):
    return sj.Model(2, emission, transitions, **options).given({"transitions": MOVES} | values)


STUDY_FILE = """
seed = 5
lengths = [100, 150]
replications = {replications}
estimator = {{ method = "gibbs", draws = 150, burn_in = 50 }}

[truths."=counts"]
states = 2
emissions = "Normal('y')"
parameters = {{ transitions = [[0.9, 0.1], [0.2, 0.8]], "y.mean" = [1, 4], "y.sd" = [1, 1] }}
"""
