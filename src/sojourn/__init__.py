"""Hidden Markov models: plan, fit, check and forecast.

Examples
--------
The examples in all docstrings go on from these lines.

>>> import numpy as np
>>> import pandas as pd
>>> import sojourn as sj
>>> model = sj.Model(2, sj.Normal("y"))
>>> hmm = model.given({"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [0, 4], "y.sd": 1})
>>> data = hmm.simulate(300, seed=0)
>>> fit = model.fit(data)
>>> posterior = model.sample(data, draws=300, burn_in=100)
>>> study = sj.Study(hmm, lengths=100, replications=4, estimator=sj.MaximumLikelihood(starts=1))
>>> result = study.run()
>>> answer = sj.plan(hmm, rmse=0.15, estimator=sj.Gibbs(draws=200, burn_in=50), replications=200)
"""

import ast
import importlib
from pathlib import Path
from typing import Any

__version__ = "0.4.0"

# Names load on first use, so that the command's help need not wait for numba and pandas. They are listed in the
# stub, where editors and type checkers see them.
_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
_HOMES = {line.names[0].name: str(line.module) for line in _STUB.body if isinstance(line, ast.ImportFrom)}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("algorithms", "sklearn"):
        return importlib.import_module(f"sojourn.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'sojourn' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
