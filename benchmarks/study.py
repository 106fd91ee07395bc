"""Boverhof's whole study, from command to report: its time, its memory, and its figures against a reference."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.timing import REFERENCE_DATA, has_reference_data, report

STUDY = Path(__file__).parents[1] / "examples" / "boverhof.toml"


def run_command(directory: str) -> tuple[float, float]:
    """Seconds, and the peak of the bytes held by the command and its workers together."""
    command = [sys.executable, "-m", "sojourn", "study", str(STUDY), "--output", directory]
    begun, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.2)
    if process.returncode:
        raise RuntimeError("The study failed.")
    return time.perf_counter() - begun, peak


def against_reference(summary: pd.DataFrame) -> pd.DataFrame:
    """Ours over the reference's for RMSE and width, and ours less the reference's for coverage."""
    reference = pd.read_csv(REFERENCE_DATA / "study_reference.csv", index_col=["distinction", "length"])
    table = pd.DataFrame(index=reference.index)
    for block, name in {"y.probs": "emissions", "transitions": "transitions"}.items():
        ours = summary[summary.block == block].set_index(["truth", "length"]).reindex(reference.index)
        table[f"rmse {name}"] = ours.rmse / reference[f"rmse_{name}"]
        table[f"width {name}"] = ours.width / reference[f"width_{name}"]
        table[f"coverage {name}"] = ours.coverage - reference[f"coverage_{name}"]
    return table


def main(directory: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        seconds, peak = run_command(directory or scratch)
        summary = pd.read_csv(Path(directory or scratch, "summary.csv"))
    report("Boverhof's study", seconds, note=f"{peak / 1e6:.0f} MB")
    if has_reference_data():
        print(against_reference(summary).round(3).to_string())
