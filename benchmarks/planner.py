"""The planner against a reference and against independent studies: is a planned size enough, and 60% of it not?"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import pandas as pd

import sojourn as sj
from benchmarks.examples import FAMILIES, example
from benchmarks.study import STUDY
from benchmarks.timing import show

MOVES = [[0.9, 0.1], [0.2, 0.8]]
CYCLE = "cyclic(time, period='1D', df=4)"
REPLICATIONS = 320


def cases() -> dict[str, tuple[sj.HMM, dict]]:
    """Each model with the arguments of its plan."""
    normal = sj.Model(3, sj.Normal("y")).given(
        {
            "transitions": [[0.9, 0.05, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]],
            "y.mean": [1, 3.5, 7],
            "y.sd": [0.8, 1, 1.5],
        }
    )
    poisson = sj.Model(2, sj.Poisson("y")).given({"transitions": MOVES, "y.rate": [2, 5]})
    lagged = sj.Model(2, sj.Normal("y", ar=1)).given(
        {"transitions": MOVES, "y.mean": [0.5, 2], "y.ar": [[0.7], [0.5]], "y.sd": [0.4, 0.8]}
    )
    daily = sj.Model(2, sj.Normal("y"), sj.Transitions(stay=CYCLE), time="time", step="1h").given(
        {
            "transitions": MOVES,
            f"transitions.stay:{CYCLE}": [[1, 2, 1.5, 0.5], [-1, -2, -1, -0.5]],
            "y.mean": [1, 4],
            "y.sd": [1, 1],
        }
    )
    short = sj.Model(2, sj.Categorical("y"), initial="free", sequence="id").given(
        {"transitions": MOVES, "initial": [0.5, 0.5], "y.probs": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]}
    )
    return {
        "Normal": (normal, {"rmse": 0.1}),
        "Poisson": (poisson, {"rmse": {"transitions": 0.03, "y.rate": 0.2}}),
        "AR": (lagged, {"rmse": 0.1}),
        "daily cycle": (daily, {"rmse": {"transitions": 0.025, f"transitions.stay:{CYCLE}": 1.0}}),
        "short sequences": (short, {"rmse": 0.05, "length": 10, "solve": "sequences"}),
    }


def against_reference() -> pd.DataFrame:
    """The lengths are read off a separate program's run of Boverhof's study."""
    truths, rows = sj.Study.from_file(STUDY).truths, []
    sj.Study(truths["clear"], 100, 1).run()  # compiles
    for name, rmse, expected in ("clear", 0.03, 2050), ("moderate", 0.05, 3200):
        begun = perf_counter()
        plan = sj.plan(truths[name], rmse=rmse)
        rows.append((name, rmse, plan.length, plan.length / expected, perf_counter() - begun))
    return pd.DataFrame(rows, columns=["model", "rmse", "length", "over the reference", "seconds"])


def by_family() -> pd.DataFrame:
    """The command, with its start-up, for 2 states and a small budget. A plan chooses its own sizes."""
    rows = []
    for family in FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            example(2, family)[1].save(saved := Path(folder, "model.json"))
            flags = ["--rmse", "transitions=0.05", "--replications", "128", "--json"]
            begun = perf_counter()
            output = subprocess.check_output([sys.executable, "-m", "sojourn", "plan", saved, *flags])
        rows.append(
            {"family": family, "length": json.loads(output)["length"], "seconds": perf_counter() - begun}
        )
    return pd.DataFrame(rows)


def validate(name: str, hmm: sj.HMM, arguments: dict) -> str:
    plan = sj.plan(hmm, **arguments)
    size = getattr(plan, plan.solve)
    sizes = {"length": plan.length, "sequences": plan.sequences} | {plan.solve: [size, round(0.6 * size)]}
    study = sj.Study(
        hmm, sizes["length"], REPLICATIONS, plan.estimator, seed=99, sequences=sizes["sequences"]
    )
    summary, wish = study.run().summary, arguments["rmse"]
    target = summary.block.map(wish) if isinstance(wish, dict) else wish
    summary = summary.assign(ratio=summary.rmse / target, error=summary.rmse_se / target)
    small, planned = (rows.loc[rows.ratio.idxmax()] for _, rows in summary.groupby(plan.solve))
    holds = planned.ratio < 1 + 2 * planned.error and small.ratio > 1 + 2 * small.error
    return (
        f"{name:16} {plan.solve:9} {size:5} (Fisher {plan.first_guess:5})   {planned.ratio:.3f} ±{planned.error:.3f}   "
        f"at 60%: {small.ratio:.3f} ±{small.error:.3f}   {'holds' if holds else 'FAILS'}"
    )


def main(*names: str) -> None:
    """`names` picks among "reference", "families" and the cases."""
    if not names or "reference" in names:
        print(against_reference().round(2).to_string(index=False))
    if not names or "families" in names:
        show("Planning for an RMSE of 0.05 in the transitions", by_family())
    print("The worst block's RMSE over its target, in an independent study:")
    for name, (hmm, arguments) in cases().items():
        if not names or name in names:
            print(validate(name, hmm, arguments), flush=True)
