"""Names for array types in annotations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Seed = int | np.random.SeedSequence | np.random.Generator | None
