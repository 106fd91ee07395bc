"""Multilevel sampling beside mHMMbayes, on the nonverbal data with 2 states and effects on everything."""

from time import perf_counter, process_time

import pandas as pd

import sojourn as sj
from benchmarks.peers.hmmlearn import hmmlearn_iteration
from benchmarks.timing import REFERENCE_DATA

# mHMMbayes 1.1.1, with its default priors. An iteration took 0.18 s where `hmmlearn_iteration` took 4.1 ms.
MHMMBAYES_ITERATION = 0.18 / 0.0041
# Its effective draws an iteration, over the group-level probabilities, in 1,600 draws after a burn-in of 400.
MHMMBAYES_YIELDS = {"least": 0.137, "median": 0.622}
CHAINS, DRAWS, BURN_IN = 4, 3000, 1000


def main() -> None:
    """Our times are for the whole default call, search for starts included. Burn-in counts on both sides."""
    if not REFERENCE_DATA.is_dir():
        return
    data = pd.read_csv(REFERENCE_DATA / "nonverbal.csv")
    columns = [sj.Categorical(name, probs="(1 | id)") for name in data.columns[2:]]
    model = sj.Model(2, columns, sj.Transitions("(1 | id)"), sequence="id")
    model.sample(data, seed=1)  # compiles
    theirs, iterations = MHMMBAYES_ITERATION * hmmlearn_iteration(), CHAINS * (DRAWS + BURN_IN)
    clocks = {"elapsed": perf_counter, "all cores' time": process_time}
    begun = {name: clock() for name, clock in clocks.items()}
    posterior = model.sample(data, draws=DRAWS, burn_in=BURN_IN, chains=CHAINS)
    seconds = pd.Series({name: clock() - begun[name] for name, clock in clocks.items()})
    summary = posterior.summary()
    sizes = summary.ess[~summary.index.str.contains(":sd(", regex=False)]
    speed = theirs * iterations / seconds
    table = {"seconds": seconds, "ms an iteration": 1e3 * seconds / iterations, "times as fast": speed}
    for name, size in ("least", sizes.min()), ("median", sizes.median()):
        table[f"times the {name} effective draws"] = speed * size / iterations / MHMMBAYES_YIELDS[name]
    print(pd.DataFrame(table).T.round(2).to_string())
    print(f"mHMMbayes: {1e3 * theirs:.0f} ms an iteration. Our largest R-hat: {summary.r_hat.max():.3f}.")
    print(f"Our least effective draws: {sizes.min():.0f} of a probability, {summary.ess.min():.0f} of an sd.")
