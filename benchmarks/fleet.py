"""`fit_each` on many short series, beside hmmlearn's ten starts on each, and beside our own fits one by one.

Those two run on a sample of the series, and their time is scaled up. `fit_each` has all the cores, and its time
includes starting its processes.
"""

import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.small_fits import series, ten_starts
from benchmarks.timing import report

ROWS, SAMPLE = 500, 25


def _timed(job: Any) -> tuple[Any, float]:
    begun = perf_counter()
    return job(), perf_counter() - begun


def _compare(family: str, states: int, count: int) -> None:
    values = [series(family, states, ROWS, seed) for seed in range(count)]
    data = pd.DataFrame({"sensor": np.repeat(range(count), ROWS), "y": np.concatenate(values)})
    model = sj.Model(states, getattr(sj, family)("y"), initial="free")
    model.fit_each(data[: SAMPLE * ROWS], by="sensor")  # compiles
    ten_starts(family, states, values[0])
    fleet, seconds = _timed(lambda: model.fit_each(data, by="sensor"))
    sample = {label: data[data.sensor == label] for label in list(fleet)[:: max(count // SAMPLE, 1)]}
    alone, serial = _timed(lambda: {label: model.fit(rows) for label, rows in sample.items()})
    peers, other = _timed(lambda: {label: ten_starts(family, states, values[label]) for label in sample})
    for label, fit in alone.items():
        np.testing.assert_equal(fleet[label].parameters, fit.parameters)
    lead = min(
        fleet[label].log_likelihood - peer.score(values[label][:, None]) for label, peer in peers.items()
    )
    scale, note = count / len(sample), f"{len(fleet.failures)} failed; log-likelihood at least {lead:+.2f}"
    report(f"{count:,} series, {family}, {states} states", seconds, {"hmmlearn": other * scale}, note)
    report("  the same, with equal estimates", seconds, {"one by one": serial * scale})
    report("  its table", _timed(lambda: fleet.table)[1])
    report("  a refit from it", _timed(lambda: model.fit_each(data, by="sensor", start=fleet))[1])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fleet.json")
        report("  saved and loaded", _timed(lambda: (fleet.save(path), sj.load(path)))[1])


def main(count: str = "1000", family: str = "Normal", *states: str) -> None:
    for number in states or (2, 3):
        _compare(family, int(number), int(count))
