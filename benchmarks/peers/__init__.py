"""The same jobs in other libraries, set up as fast as each allows."""

import numpy as np
import pandas as pd

import sojourn as sj

EM_STEPS = 10


def described(hmm: sj.HMM, data: pd.DataFrame) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A copy of an example's parameters by name, and its responses as a bare array."""
    values = {key.rpartition(".")[2]: np.array(value) for key, value in hmm.parameters.items()}
    columns = [np.asarray(data[name]) for name in data if name.startswith("y")]
    return values, columns[0] if len(columns) == 1 else np.column_stack(columns)
