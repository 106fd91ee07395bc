"""`python -m benchmarks` runs the topics of speed; `python -m benchmarks TOPIC [PART ...]` runs any one."""

import importlib
import subprocess
import sys
import warnings
from time import perf_counter

import sojourn as sj

# The statistical studies (checking, coverage, kills, planner, selection) take long, and run by name only.
TOPICS = (
    "likelihood",
    "shared_jobs",
    "small_fits",
    "fleet",
    "algorithms",
    "costs",
    "wide",
    "growth",
    "random_effects",
    "multilevel",
    "gibbs",
    "study",
    "families",
    "features",
    "forecasting",
    "plots",
    "command",
)

if sys.argv[1:]:
    warnings.simplefilter("ignore", sj.SojournWarning)  # many jobs are cut short on purpose
    importlib.import_module(f"benchmarks.{sys.argv[1]}").main(*sys.argv[2:])
else:
    failed = []
    for topic in TOPICS:
        print(f"\n== {topic}", flush=True)
        begun = perf_counter()
        # A process for each, so that none is timed among the memory and threads of another.
        if subprocess.call([sys.executable, "-m", "benchmarks", topic]):
            failed.append(topic)
        print(f"== {topic} took {perf_counter() - begun:.0f} s", flush=True)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")
