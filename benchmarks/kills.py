"""Kills `sojourn track --state` at random lines, resumes it, and compares its answers with a run that went through.

Run `python -m benchmarks kills [ROUNDS]`. Each round kills one simulated feed four times in each of two ways: just
after an answer, and at a random moment while lines stream in. The command runs in a fork, to spare its start-up.
"""

import os
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj
import sojourn.cli.tracking.answers
from sojourn.cli import main as command
from tests.driven import MODELS, STICKY, covariates, daily, normal

ROWS, KILLS = 160, 4


def models():
    model = sj.Model(
        2, sj.Poisson("y", rate="log1p(lag(y)) + (1 | id)"), sequence="id", time="time", step="1h"
    )
    values = {"transitions": STICKY, "y.rate": [1, 6], "y.rate:log1p(lag(y))": 0.2, "y.rate:sd(id)": 0.3}
    yield "random effects", model.fit(model.given(values).simulate(60, 3, seed=0), starts=1).hmm, 4
    yield "sequences", daily(sj.Normal("y", ar=2), {"y.ar": [[0.5, 0.3], [0.9, -0.4]]}, sequence="id"), 4
    yield "differences", normal(sj.Normal("diff(y)", ar=1), values={"y.ar": 0.3}, time="time", step="1h"), 1
    yield "hold", daily(hold=True), 1
    yield "duplicates", normal(time="time", step="1h", duplicates="mean"), 1
    for name in ("shoes", "daily-ar", "covariates", "second-order-steered", "counts", "student", "joint"):
        yield name, MODELS[name], 1


def feed(hmm, sequences, rng):
    """A header and lines, with holes, gaps, scattered and repeated stamps, and a clock that jumps."""
    spec, length = hmm._model.spec, ROWS // sequences
    data = hmm.simulate(length, sequences, covariates(length), spec.time and "2024-03-29", rng)
    data = data.drop(columns="state")
    data["note"] = rng.choice(["", "door, open", "two\nlines"], ROWS, p=[0.9, 0.05, 0.05])
    for name in (*spec.responses, *spec.covariates):
        data[name] = data[name].mask(rng.random(ROWS) < 0.08)
    if spec.time:
        data = data.sort_values("time", kind="stable", ignore_index=True)
        data["time"] += pd.to_timedelta(rng.integers(-200, 200, ROWS) * rng.integers(2), "s")
        data.loc[60:63, "time"] += pd.Timedelta(days=4383)
        data.loc[120:, "time"] += pd.Timedelta(days=9)
        data.loc[[30, 90], "time"] = data.time[[29, 89]].array
        data = data[rng.random(ROWS) > 0.08]
    if (separator := rng.choice(["json", ",", ";", "\t"])) == "json":
        return "", data.to_json(orient="records", lines=True, date_format="iso").splitlines(keepends=True)
    data = data[rng.permutation(data.columns)]
    lines = [data[k : k + 1].to_csv(index=False, header=False, sep=separator) for k in range(len(data))]
    return data[:0].to_csv(index=False, sep=separator), lines


def run(arguments, header, lines, kill_after=None, delay=None):
    """The answers that came out. Without `delay`, lines are given one by one, each after the last one's answer."""
    (source, to_child), (from_child, sink) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.dup2(source, 0), os.dup2(sink, 1), os.close(to_child)
        os.dup2(os.open("notes", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        sys.argv = ["sojourn", "track", "model.json", *arguments]
        try:
            command()
        finally:
            os._exit(0)
    os.close(source), os.close(sink)
    with open(to_child, "wb", buffering=0) as pipe, open(from_child) as output:
        pipe.write((header + ("".join(lines) if delay else "")).encode())
        answers = []
        for line in lines[:kill_after]:
            pipe.write(b"" if delay else line.encode())
            if not answers and "--json" not in arguments:
                output.readline()
            answers.append(output.readline())
        time.sleep(delay or 0)
        if kill_after is not None:
            os.kill(child, signal.SIGKILL)
        pipe.close()
        answers += output.readlines()
    os.waitpid(child, 0)
    return answers


def one_round(hmm, sequences, rng, tally):
    header, lines = feed(hmm, sequences, rng)
    flags = ["--json"] * int(rng.integers(2))
    expected = run(flags, header, lines)
    assert len(expected) == len(lines) and all(expected), Path("notes").read_text()
    flags += ["--state", "state.json"]
    for way in ("after an answer", "in mid-stream"):
        Path("state.json").unlink(missing_ok=True)
        done = 0
        for kill in range(KILLS + 1):
            if done == len(lines):
                break
            count = int(rng.integers(1, 30)) if kill < KILLS else None
            delay = rng.uniform(1e-6, 1e-3) if way == "in mid-stream" else None
            found = run(flags, header * (not done or int(rng.integers(2))), lines[done:], count, delay)
            tally[way, "kills"] += count is not None
            tally[way, "lines"] += len(found)
            tally[way, "differ"] += sum(a != b for a, b in zip(found, expected[done:], strict=False))
            done += len(found)
            # Without stamps, a line that was saved but not answered must not be given again.
            if not hmm._model.spec.time and (saved := sj.load("state.json").count) > done:
                tally[way, "unanswered"] += saved - done
                done = saved


def main(rounds=10):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        table = {}
        for name, hmm, sequences in models():
            hmm.save("model.json")
            # This loads the kernels before any fork.
            hmm.tracker(history=hmm.simulate(9, 1, covariates(9), seed=0)).save("state.json")
            table[name] = tally = Counter()
            for _ in range(int(rounds)):
                one_round(hmm, sequences, rng, tally)
    table = pd.DataFrame(table).T.fillna(0).astype(int)
    print(pd.concat([table, table.sum().to_frame("all").T]).to_string())
