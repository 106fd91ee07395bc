"""The tracker, forecasts and simulation with feedback: speed, and the coverage of forecast intervals.

Run `python -m benchmarks forecasting`, or with `coverage` for the slower table of coverage.
"""

import timeit

import numpy as np
import pandas as pd
from scipy import special

import sojourn as sj
from benchmarks.timing import report, show

DAILY = "cyclic(time, period='1D', df=4)"
CO2 = sj.Model(5, sj.Normal("log(co2 - 350)", ar=1), sj.Transitions(stay=DAILY), time="time", step="5min")
HORIZONS = (1, 12, 288)


def co2_truth():
    """A simulated room with the form of Madsen's final model."""
    away = [
        [-3.5, -4, -4.5, -5.5],
        [-3.2, -4.5, -4, -5],
        [-2, -2.5, -1.8, -3],
        [-4, -4, -3, -2.6],
        [-5, -5, -3.6, -3.4],
    ]
    logits = np.array([np.insert(row, state, 0) for state, row in enumerate(away)])
    swing, peak = np.array([[0.9, 0.6, 0.5, 0.8, 1.2], [11, 14, 9, 19, 3]])[..., None]
    at_knots = swing * np.cos(2 * np.pi * (np.arange(5) / 5 - peak / 24))
    ar = np.array([0.9, 0.96, 0.8, 0.94, 0.985])
    return CO2.given(
        {
            "transitions": special.softmax(logits, axis=1),
            f"transitions.stay:{DAILY}": at_knots[:, 1:] - at_knots[:, :1],
            "co2.mean": np.array([4.0, 4.4, 4.9, 5.7, 6.6]) * (1 - ar),
            "co2.ar": ar,
            "co2.sd": [0.05, 0.02, 0.22, 0.09, 0.03],
        }
    )


def seconds(call):
    call()
    return min(timeit.repeat(call, number=1, repeat=3))


def tracking(hmm, length, residual):
    rows = hmm.simulate(length, seed=0).drop(columns="state").to_dict("records")

    def run():
        tracker = hmm.tracker()
        return [(tracker.update(row), residual and tracker.residual) for row in rows]

    return seconds(run) / length


def in_a_loop(length, rng):
    """The steered model of `speed`, as one would write it by hand."""
    state, y = 0, 0.0
    for _ in range(length):
        state ^= rng.random() < special.expit(-2.2 + (0.5, -0.5)[state] * y)
        y = (-0.5, 0.5)[state] + (0.8, 0.5)[state] * y + rng.standard_normal()


def speed():
    values = {"transitions": np.eye(3) * 0.85 + 0.05, "y.mean": [0, 2, 4], "y.sd": 1}
    plain, co2 = sj.Model(3, sj.Normal("y")).given(values), co2_truth()
    stamped = sj.Model(3, sj.Normal("y"), time="time", step="5min").given(values)
    steered = sj.Model(2, sj.Normal("y", ar=1), sj.Transitions("lag(y)")).given(
        {"transitions": [[0.9, 0.1], [0.1, 0.9]], "transitions:lag(y)": [[0, 0.5], [-0.5, 0]]}
        | {"y.mean": [-0.5, 0.5], "y.ar": [0.8, 0.5], "y.sd": 1}
    )
    past, recent, rng = co2.simulate(17_000, seed=0), plain.simulate(100, seed=0), np.random.default_rng(0)
    refiltering = {"filtered() on 100 rows": seconds(lambda: plain.filtered(recent))}
    report("tracker, Normal", tracking(plain, 5000, False), refiltering)
    report("tracker, Normal, with the residual", tracking(plain, 5000, True), refiltering)
    report("tracker, Normal, with stamps", tracking(stamped, 5000, False), refiltering)
    report("tracker, Normal, with both", tracking(stamped, 5000, True), refiltering)
    refiltering = {"filtered() on 100 rows": seconds(lambda: co2.filtered(past[:100]))}
    report("tracker, CO2", tracking(co2, 2000, True), refiltering)
    by_hand = {"a Python loop": seconds(lambda: in_a_loop(10**4, rng)) / 10**4}
    report("a step with feedback", seconds(lambda: steered.simulate(10**5, seed=0)) / 10**5, by_hand)
    simulating = {"simulating as many values": seconds(lambda: co2.simulate(288, 10_000, seed=0))}
    ahead = seconds(lambda: co2.forecast(288, past, draws=10_000).summary())
    report("CO2, 288 steps ahead", ahead, simulating)


def coverage(origins=2000, history=576):
    """A fit to 59 simulated days forecasts independent sequences, which end at all times of day."""
    truth, rng = co2_truth(), np.random.default_rng(2)
    fit = CO2.fit(truth.simulate(17_000, seed=0))
    data = truth.simulate(history + 2 * 288, origins, seed=1)
    ahead = np.tile(np.arange(history + 2 * 288), origins) - history + 1
    ahead -= rng.integers(288, size=origins).repeat(history + 2 * 288)
    shares = {}
    for name, hmm in (("true parameters", truth), ("fitted", fit)):
        summary = hmm.forecast(288, data[ahead <= 0]).summary(0.9)
        came = data.co2[(ahead > 0) & (ahead <= 288)].to_numpy()
        inside = ((summary.lower <= came) & (came <= summary.upper)).to_numpy().reshape(origins, 288)
        shares[name] = {steps: inside[:, steps - 1].mean() for steps in HORIZONS}
    return pd.DataFrame(shares).rename_axis("steps ahead").reset_index()


def main(*parts):
    if "coverage" in parts:
        show("Coverage of 90% intervals", coverage())
    else:
        speed()
