"""load: whatever `save` wrote."""

from pathlib import Path
from typing import Any

from sojourn.api import hmm
from sojourn.api.tracker import load_tracker
from sojourn.inference.online.state_file import is_state_file


def load(path: str | Path) -> Any:
    """Read a file that `save` wrote, or a TOML description with a [parameters] table.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    HMM or Tracker
        A `Tracker`, under the model that it was saved with, if the file is a tracker's state.

    Examples
    --------
    >>> fit.save("model.json")
    >>> sj.load("model.json").score(data) == fit.score(data)
    True
    """
    return load_tracker(path) if is_state_file(path) else hmm.load(path, depth=2)
