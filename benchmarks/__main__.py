"""`python -m benchmarks` runs every topic; `python -m benchmarks TOPIC [PART ...]` runs one."""

import importlib
import pkgutil
import subprocess
import sys

import benchmarks

if sys.argv[1:]:
    importlib.import_module(f"benchmarks.{sys.argv[1]}").main(*sys.argv[2:])
else:
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name not in ("__main__", "examples", "jobs", "peers", "timing"):
            print(f"\n== {module.name}", flush=True)
            subprocess.run([sys.executable, "-m", "benchmarks", module.name], check=True)
