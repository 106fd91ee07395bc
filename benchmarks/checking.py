"""How often `check()` fails true models and wrong ones, on simulated data, and what it costs.

`python -m benchmarks checking [true|sampled|wrong|time] [DATA SETS] [WORD]` runs one part, or its cases with a word.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.examples import example
from benchmarks.timing import best_time, show

Case = Callable[[np.random.Generator], tuple[Any, Any]]  # a model, or an HMM; and data
STICKY = [[0.9, 0.1], [0.1, 0.9]]
DAY = "cyclic(time, period='1D', df=4)"
NORMAL = {"y.mean": [0, 3], "y.sd": 1}
BOVERHOF = {
    "transitions": [[0.8, 0.1, 0.1], [0.05, 0.8, 0.15], [0, 0.1, 0.9]],
    "y.probs": [[0.56, 0.11, 0.11, 0.11, 0.11], [0.1, 0.36, 0.36, 0.09, 0.09], [0.09, 0.1, 0.09, 0.36, 0.36]],
}
# For two states: a family, and its draws given the states and a shift that is about one sd for 1.
EMISSIONS: dict[str, tuple[sj.Family, Callable[..., np.ndarray]]] = {
    "Normal": (sj.Normal("y"), lambda rng, s, shift=0: rng.normal(3 * s + shift)),
    "Poisson": (sj.Poisson("y"), lambda rng, s, shift=0: rng.poisson((np.sqrt(2 + 7 * s) + shift / 2) ** 2)),
    "Gamma": (sj.Gamma("y"), lambda rng, s, shift=0: rng.gamma(4, (1 + 4 * s) * np.exp(shift / 2))),
    "Categorical": (
        sj.Categorical("y"),
        lambda rng, s, shift=0: np.digitize(rng.normal(2.5 * s + shift), [0, 1.25, 2.5]),
    ),
}


def true_model(
    model: sj.Model, values: dict, length: int, sequences: int = 1, visits: Any = None, **options: Any
) -> Callable[[np.random.Generator], tuple[sj.Model, sj.HMM, pd.DataFrame]]:
    """`visits` picks the rows that are seen."""

    def case(rng: np.random.Generator) -> tuple[sj.Model, sj.HMM, pd.DataFrame]:
        hmm = model.given(values)
        covariates = {"x": rng.normal(size=length * sequences)} if "'x'" in repr(model) else None
        data = hmm.simulate(length, sequences, covariates, seed=rng, **options)
        return model, hmm, data if visits is None else visits(data, rng)

    return case


def with_gaps(data: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return data[(rng.random(len(data)) > 0.3) & (data.index // 200 % 5 != 2)]


def until_death(data: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    yearly = data.query("t % 12 == 0")
    return yearly[(yearly.y == 2).groupby(yearly.id).cumsum() <= 1]


def sooner_when_high(data: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The next visit is after 1 step if the value is high, and otherwise after 6."""
    rows, y = [0], data.y.to_numpy()
    while (row := rows[-1] + (1 if y[rows[-1]] > 1.5 else 6)) < len(data):
        rows.append(row)
    return data.iloc[rows]


def true_models() -> dict[str, Callable[[np.random.Generator], tuple[sj.Model, sj.HMM, pd.DataFrame]]]:
    two, moves, hourly = partial(sj.Model, 2), {"transitions": STICKY}, {"time": "time", "step": "1h"}
    normal, levels = sj.Normal("y"), sj.Categorical("y", levels=range(3))
    many, items = [f"y{k}" for k in range(20)], [f"d{k}" for k in range(6)]
    rain = {"y.mean": [2, 8], "y.sd": [2, 6], "y.zero": [0.8, 0.1]}
    lagged = {"y.mean": [0, 2], "y.ar": [0.7, 0.6], "y.sd": [1, 0.5]}
    mixed = {"n.rate": [1, 4], "b.prob": [0.05, 0.4]}
    joint = {"a,b.mean": [[0, 0], [2, -1]], "a,b.cov": [[[1, 0.7], [0.7, 1]], [[1, -0.4], [-0.4, 1]]]}
    slopes = {"transitions:x": [[0, 1], [-1, 0]], "y.mean:x": [0.5, -0.5]}
    cycle = {f"transitions.stay:{DAY}": [[1, 3, 2, 0.5], [-1, -3, -2, -0.5]]}
    waves = {
        "transitions": [[0.85, 0.13, 0.02], [0.08, 0.67, 0.25], [0.01, 0.13, 0.86]],
        "initial": [0.9, 0.07, 0.03],
        "y.probs": [[0.98, 0.01, 0.01], [0.28, 0.68, 0.04], [0.01, 0.05, 0.94]],
    }
    illness = {
        "transitions": [[0.985, 0.01, 0.005], [0, 0.98, 0.02], [0, 0, 1]],
        "y.probs": [[0.95, 0.05, 0], [0.2, 0.8, 0], [0, 0, 1]],
    }
    onward = sj.Transitions(forbid=[(1, 0), (2, 0), (2, 1)])
    classes = moves | {"initial": [0.6, 0.4]} | {f"{name}.prob": [0.15, 0.8] for name in items}
    effects = moves | NORMAL | {"y.mean:sd(id)": [0.5, 0.5]}
    subjects = two(sj.Normal("y", mean="(1 | id)"), sequence="id")
    return {
        "Normal, hourly": true_model(two(normal, **hourly), moves | NORMAL, 1000),
        "Normal, 100 steps": true_model(two(normal), moves | NORMAL, 100),
        "AR(1)": true_model(two(sj.Normal("y", ar=1)), moves | lagged, 1000),
        "Gamma with zeros, daily": true_model(
            two(sj.Gamma("y", zero_inflated=True), time="time", step="1D"), moves | rain, 1000
        ),
        "Poisson": true_model(two(sj.Poisson("y")), moves | {"y.rate": [2, 6]}, 1000),
        "Boverhof's moderate model": true_model(sj.Model(3, sj.Categorical("y", range(5))), BOVERHOF, 1800),
        "three families, hourly": true_model(
            two([normal, sj.Poisson("n"), sj.Bernoulli("b")], **hourly), moves | NORMAL | mixed, 1000
        ),
        "20 columns, hourly": true_model(
            two([sj.Normal(name) for name in many], **hourly),
            moves | {f"{name}.{key}": value for name in many for key, value in (("mean", [0, 1]), ("sd", 1))},
            600,
        ),
        "multivariate": true_model(two(sj.MultivariateNormal(["a", "b"])), moves | joint, 1000),
        "covariates": true_model(two(sj.Normal("y", mean="x"), "x"), moves | NORMAL | slopes, 1000),
        "daily cycle": true_model(
            two(normal, sj.Transitions(stay=DAY), **hourly), moves | NORMAL | cycle, 1500
        ),
        "gaps": true_model(two(normal, **hourly), moves | NORMAL, 2000, visits=with_gaps),
        "visits that follow the values": true_model(
            two(normal, time="t", step=1), moves | NORMAL, 3000, visits=sooner_when_high
        ),
        "panel of 5 waves": true_model(sj.Model(3, levels, initial="free", sequence="id"), waves, 5, 300),
        "follow-up that ends at death": true_model(
            sj.Model(3, levels, onward, [1, 0, 0], sequence="id", time="t", step=1),
            illness,
            145,
            200,
            until_death,
        ),
        "latent classes": true_model(
            two([sj.Bernoulli(name) for name in items], initial="free", sequence="id"), classes, 1, 600
        ),
        "random effects, 20 of 60 steps": true_model(subjects, effects, 60, 20),
        "random effects, 100 of 10 steps": true_model(subjects, effects, 10, 100),
    }


def switching(
    chances: Callable[[int, np.ndarray], Any], rng: np.random.Generator, shape: tuple
) -> np.ndarray:
    """(sequences, steps) of two states. `chances` are those of leaving, from the step and the states."""
    states = np.zeros(shape, int)
    states[:, 0] = rng.integers(2, size=shape[0])
    for t in range(1, shape[1]):
        states[:, t] = states[:, t - 1] ^ (rng.random(shape[0]) < chances(t, states[:, t - 1]))
    return states


def observed(
    states: np.ndarray, family: str, rng: np.random.Generator, shift: Any = 0, step: Any = None
) -> tuple:
    """The plain model of two states, and data for it."""
    (emission, emit), (sequences, length) = EMISSIONS[family], states.shape
    data = pd.DataFrame({"id": np.arange(sequences).repeat(length), "y": emit(rng, states, shift).ravel()})
    if step:
        data["time"] = np.tile(pd.date_range("2024-01-01", periods=length, freq=step), sequences)
    return sj.Model(2, emission, sequence="id", time="time" if step else None), data


def noise(states: int, family: str, rng: np.random.Generator) -> tuple:
    return sj.Model(states, EMISSIONS[family][0]), {"y": EMISSIONS[family][1](rng, np.zeros(1000))}


def spare_state(family: str, rng: np.random.Generator) -> tuple:
    data = observed(switching(lambda t, s: 0.08, rng, (1, 1000)), family, rng)[1]
    return sj.Model(3, EMISSIONS[family][0]), data


def correlated(family: str, by_state: list[float], rng: np.random.Generator) -> tuple:
    states = switching(lambda t, s: 0.08, rng, (1, 1000))[0]
    rho, (first, other) = np.array(by_state)[states], rng.normal(size=(2, 1000))
    a, b = 5 * states + first, -5 * states + rho * first + np.sqrt(1 - rho**2) * other
    if family == "Normal":
        return sj.Model(2, [sj.Normal("a"), sj.Normal("b")]), {"a": a, "b": b}
    common = rng.poisson(rho * (2 + 7 * states))
    a, b = common + rng.poisson((1 - rho) * (2 + 7 * states), (2, 1000))
    return sj.Model(2, [sj.Poisson("a"), sj.Poisson("b")]), {"a": a, "b": b}


def dependent_items(rng: np.random.Generator) -> tuple:
    """Two classes, in which half the subjects repeat their first answer as their second."""
    answers = rng.random((6, 600)) < np.where(rng.random(600) < 0.4, 0.8, 0.15)
    answers[1] = np.where(rng.random(600) < 0.5, answers[0], answers[1])
    data = pd.DataFrame(answers.T.astype(int)).add_prefix("d")
    return sj.Model(2, list(map(sj.Bernoulli, data)), initial="free", sequence="index"), data.reset_index()


def odd_stays(family: str, shape: tuple, draw: Callable[..., int], rng: np.random.Generator) -> tuple:
    size = shape[0] * shape[1]
    states = np.concatenate([np.full(1 + draw(rng, [19, 9][k % 2]), k % 2) for k in range(size // 5)])
    return observed(states[:size].reshape(shape), family, rng)


def rhythm_in_moves(family: str, shape: tuple, step: str, period: int, rng: np.random.Generator) -> tuple:
    def chances(t: int, states: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(3 - 3 * np.sin(2 * np.pi * t / period) * (1 - 2 * states)))

    return observed(switching(chances, rng, shape), family, rng, step=step)


def rhythm_in_values(family: str, step: str, shift: np.ndarray, rng: np.random.Generator) -> tuple:
    return observed(switching(lambda t, s: 0.08, rng, (1, 1000)), family, rng, np.resize(shift, 1000), step)


def drifting(family: str, kind: str, rng: np.random.Generator) -> tuple:
    states = switching(lambda t, s: 0.05 + 0.06 * (t - 1) if kind == "moves" else 0.12, rng, (300, 5))
    if kind == "start":
        states ^= states[:, :1] ^ (rng.random((300, 1)) < 0.1)
    data = observed(states, family, rng, np.arange(-2, 3) * 0.15 * (kind == "values"))[1]
    return sj.Model(2, EMISSIONS[family][0], initial="stationary", sequence="id"), data


def wrong_models() -> dict[str, tuple[str, Case]]:
    """Each with a word in the name of the test that should fail."""
    poisson, wave = np.random.Generator.poisson, 0.4 * np.sin(np.arange(24) * np.pi / 12)

    def bursts(rng: np.random.Generator, mean: int) -> int:
        return rng.negative_binomial(0.3, 0.3 / (0.3 + mean))

    cases: dict[str, tuple[str, Case]] = {}
    for family in EMISSIONS:
        cases |= {
            f"Poisson stays, {family}": ("stays", partial(odd_stays, family, (1, 1000), poisson)),
            f"daily rhythm in moves, {family}": (
                "daily",
                partial(rhythm_in_moves, family, (1, 1000), "30min", 48),
            ),
        }
    for family in ("Normal", "Poisson"):
        cases |= {
            f"3 states in noise, {family}": ("states", partial(noise, 3, family)),
            f"3 states for 2, {family}": ("states", partial(spare_state, family)),
            f"columns correlated 0.8, {family}": ("between", partial(correlated, family, [0.8, 0.8])),
            f"daily rhythm in values, {family}": ("daily", partial(rhythm_in_values, family, "1h", wave)),
        }
    for kind, family in (("start", "Categorical"), ("moves", "Normal"), ("values", "Normal")):
        cases[f"drift in the {kind}, {family}"] = ("drift", partial(drifting, family, kind))
    cases |= {
        "2 states in noise, Normal": ("states", partial(noise, 2, "Normal")),
        "columns correlated 0.3 and -0.3": ("between", partial(correlated, "Normal", [0.3, -0.3])),
        "dependent items in latent classes": ("between", dependent_items),
        "Poisson stays, 50 sequences of 30": ("stays", partial(odd_stays, "Normal", (50, 30), poisson)),
        "heavy-tailed stays, 3,000 steps": ("stays", partial(odd_stays, "Normal", (1, 3000), bursts)),
        "daily rhythm, 40 sequences of a day": (
            "daily",
            partial(rhythm_in_moves, "Normal", (40, 24), "1h", 24),
        ),
        "weekly rhythm in moves": ("weekly", partial(rhythm_in_moves, "Normal", (1, 1000), "1D", 7)),
        "weekly rhythm in values": ("weekly", partial(rhythm_in_values, "Normal", "1D", [0] * 5 + [0.6] * 2)),
    }
    return dict(sorted(cases.items(), key=lambda item: item[1][0]))


def failures(check: Any) -> set[str]:
    return {finding.check for finding in check.findings if not finding.passed}


def false_alarms(count: int, word: str) -> None:
    print(f"True models that fail, of {count}: given, fitted; and on what")
    totals = np.zeros(3, int)
    for name, case in true_models().items():
        if word in name:
            given, fitted = [], []
            for seed in range(count):
                model, hmm, data = case(np.random.default_rng(seed))
                given.append(failures(hmm.check(data)))
                fitted.append(failures(model.fit(data).check()))
            counts = [sum(map(bool, found)) for found in (given, fitted)]
            tests = Counter(test for found in given + fitted for test in found)
            print(f"{name:34} {counts[0]:3} {counts[1]:3}   {dict(tests) or ''}", flush=True)
            totals += [*counts, count]
    print(f"{'all':34} {totals[0]:3} {totals[1]:3}   of {totals[2]}")


def posteriors(count: int) -> None:
    print(f"Posteriors of true models that fail, of {count}; and on what")
    for name in ("Normal, hourly", "Poisson", "panel of 5 waves"):
        problems = (true_models()[name](np.random.default_rng(seed)) for seed in range(count))
        found = [failures(model.sample(data, draws=500).check()) for model, _, data in problems]
        tests = Counter(test for each in found for test in each)
        print(f"{name:34} {sum(map(bool, found)):3}   {dict(tests) or ''}", flush=True)


def power(count: int, word: str) -> None:
    print(f"Wrong models that fail, of {count}: on any test, on the test for that fault; and on what else")
    for name, (test, case) in wrong_models().items():
        if word in name:
            problems = (case(np.random.default_rng(seed)) for seed in range(count))
            found = [failures(model.fit(data).check()) for model, data in problems]
            named = sum(any(test in item for item in each) for each in found)
            others = Counter(item for each in found for item in each if test not in item)
            print(f"{name:38} {sum(map(bool, found)):3} {named:3}   {dict(others) or ''}", flush=True)


def times() -> None:
    rows = []
    for states, length in ((2, 1000), (5, 20_000), (5, 2_000_000)):
        model, hmm = example(states)
        fit = model.fit(hmm.simulate(length, seed=0), start=hmm)
        rows.append({"states": states, "steps": length, "seconds": best_time(fit.check)})
    show("check() of a fit with Normal states", pd.DataFrame(rows))


def main(part: str = "", count: str = "", word: str = "") -> None:
    if part in ("", "true"):
        false_alarms(int(count or 40), word)
    if part in ("", "sampled"):
        posteriors(int(count or 20))
    if part in ("", "wrong"):
        power(int(count or 20), word)
    if part in ("", "time"):
        times()
