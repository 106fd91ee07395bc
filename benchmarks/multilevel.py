"""Multilevel sampling beside mHMMbayes, on the nonverbal data with 2 states and effects on everything."""

from time import perf_counter

import pandas as pd

import sojourn as sj
from benchmarks.peers.hmmlearn import hmmlearn_iteration
from benchmarks.timing import REFERENCE_DATA, has_reference_data, report

# mHMMbayes 1.1.1, with its default priors. An iteration took 0.18 s where `hmmlearn_iteration` took 4.1 ms.
MHMMBAYES_ITERATION = 0.18 / 0.0041
# Its effective draws an iteration, over the group-level probabilities, in 1,600 draws after a burn-in of 400.
MHMMBAYES_YIELDS = {"least": 0.137, "median": 0.622}
CHAINS, DRAWS, BURN_IN = 4, 3000, 1000


def main() -> None:
    """Our times are for the whole default call, search for starts included. Burn-in counts on both sides."""
    if not has_reference_data():
        return
    data = pd.read_csv(REFERENCE_DATA / "nonverbal.csv")
    columns = [sj.Categorical(name, probs="(1 | id)") for name in data.columns[2:]]
    model = sj.Model(2, columns, sj.Transitions("(1 | id)"), sequence="id")
    model.sample(data, seed=1)  # compiles
    theirs, iterations = MHMMBAYES_ITERATION * hmmlearn_iteration(), CHAINS * (DRAWS + BURN_IN)
    begun = perf_counter()
    posterior = model.sample(data, draws=DRAWS, burn_in=BURN_IN, chains=CHAINS)
    seconds = perf_counter() - begun
    summary = posterior.summary()
    sizes = summary.ess[~summary.index.str.contains(":sd(", regex=False)]
    note = f"largest R-hat {summary.r_hat.max():.3f}, least effective draws {summary.ess.min():.0f}"
    report("an iteration", seconds / iterations, {"mHMMbayes": theirs}, note)
    for name, size in ("least", sizes.min()), ("median", sizes.median()):
        each = {"mHMMbayes": theirs / MHMMBAYES_YIELDS[name]}
        report(f"an effective draw of the probability with the {name}", seconds / size, each)
