"""The same jobs in other libraries, set up as fast as each allows."""

import numpy as np
import pandas as pd

import sojourn as sj

EM_STEPS = 10


def described(hmm: sj.HMM, data: pd.DataFrame) -> tuple[sj.Family, dict[str, np.ndarray], np.ndarray]:
    """The family, a copy of the parameters by name, and the responses as a bare array."""
    spec = hmm._model.spec
    values = {key.rpartition(".")[2]: np.array(value) for key, value in hmm.parameters.items()}
    columns = [np.asarray(data[name]) for name in spec.responses]
    return spec.emissions[0], values, columns[0] if len(columns) == 1 else np.column_stack(columns)
