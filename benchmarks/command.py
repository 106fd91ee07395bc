"""The command from start to exit: its start-up, and its largest job."""

import os
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

from benchmarks.examples import example
from benchmarks.timing import REFERENCE_DATA, best_time, has_reference_data, report

MADSEN = (
    """--emission "Normal('log(co2 - 350)', ar=1)" --time time --stay "cyclic(time, period='1D', df=4)" """
)


def run(line: str, folder: str, source: str = os.devnull, **environment: str) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    begun = perf_counter()
    with open(Path(folder, source), "rb") as given:
        process = subprocess.Popen(
            [sys.executable, "-m", "sojourn", *shlex.split(line)],
            cwd=folder,
            env=os.environ | environment,
            stdin=given,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"sojourn {line} failed")
    return perf_counter() - begun, usage.ru_maxrss / 1024


def start_up(folder: str) -> None:
    example(2)[1].simulate(100, seed=0).to_csv(Path(folder, "small.csv"), index=False)
    small = "fit small.csv --emission y --states 2"
    run(small, folder)  # compiles
    report("--help", best_time(partial(run, "--help", folder), 5))
    report("the first fit ever", run(small, folder, SOJOURN_CACHE=str(Path(folder, "empty cache")))[0])
    report("a small fit", best_time(partial(run, small, folder), 3, 3))
    if has_reference_data():
        gym = f"fit {shlex.quote(str(REFERENCE_DATA / 'co2_gym_5min.csv'))} {MADSEN} --states 2-5"
        run(gym, folder)
        report("Madsen's analysis of 177 days", best_time(partial(run, gym, folder), 1))


def ten_million(folder: str) -> None:
    hmm = example(5)[1]
    hmm.save(Path(folder, "model.json"))
    jobs = {"simulate": "simulate model.json --length 10000000 --seed 0 --output long.csv"}
    jobs["fit"] = "fit long.csv --emission y --states 5"
    for job, line in jobs.items():
        seconds, peak = run(line, folder)
        report(f"10 million rows, 5 states, {job}", seconds, note=f"{peak:.0f} MB")


def main(*names: str) -> None:
    """Names pick among start_up and ten_million."""
    for part in (start_up, ten_million):
        if not names or part.__name__ in names:
            with tempfile.TemporaryDirectory() as folder:
                part(folder)
