"""Plots and the report on a million steps, beside matplotlib's scatter of the same points."""

import io
import tempfile
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

import sojourn as sj
from benchmarks.timing import best_time, report

BEDROOM = Path(__file__).parents[1] / "examples" / "co2.toml"
PLOTS = ("states", "histogram", "residuals", "marginal", "dwell_times")


def render(plot):
    plot().savefig(io.BytesIO(), format="png")


def scatter(data):
    figure = Figure(figsize=(9.4, 2.5))
    figure.add_subplot().scatter(data.time, data.co2, s=2, c=data.state.cat.codes, linewidths=0)
    return figure


def main():
    hmm = sj.load(BEDROOM)
    model = sj.Model(
        3,
        sj.Normal("log(co2 - 350)", ar=1),
        sj.Transitions(stay="cyclic(time, period='1D', df=4)"),
        time="time",
    )
    for length in (8640, 1_000_000):
        data = hmm.simulate(length, seed=1)
        fit = model.fit(data, start=hmm)
        plain = {"a scatter": best_time(partial(render, partial(scatter, data)), repeats=2)}
        for name in PLOTS:
            # `fit.plot` is taken afresh each time, so that decoding is part of the time.
            seconds = best_time(lambda fit=fit, name=name: render(getattr(fit.plot, name)), repeats=2)
            report(f"{length:,} steps, {name}", seconds, plain)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "report.html"
            seconds = best_time(partial(fit.report, path), repeats=1)
            report(f"{length:,} steps, report", seconds, plain, f"{path.stat().st_size / 1000:.0f} kB")
