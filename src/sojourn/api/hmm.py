"""HMM: a model with parameter values."""

from dataclasses import dataclass
from pathlib import Path

from sojourn.api.queries import Queries
from sojourn.diagnostics import text
from sojourn.diagnostics.summary import describe, states_text
from sojourn.diagnostics.tables import state_table
from sojourn.model.description import read_model
from sojourn.model.parameterised import Parameterised
from sojourn.study.distinctiveness import with_distinctiveness


@dataclass(frozen=True, eq=False, repr=False)
class HMM(Queries):
    """Made by `Model.given`, `Fit.hmm`, `Posterior.hmm` or `load`."""

    _values: Parameterised

    @property
    def _model(self) -> Parameterised:
        return self._values

    def with_distinctiveness(self, distinctiveness: float) -> "HMM":
        """The same model with the states' emissions moved together or apart, until it has this `distinctiveness`."""
        return HMM(with_distinctiveness(self._model, distinctiveness))

    def __repr__(self) -> str:
        return text.paragraphs(
            f"HMM: {describe(self._model.spec)}", states_text(state_table(self._model, None))
        )


def load(path: str | Path) -> HMM:
    """The HMM in a file that `save` wrote, or in a TOML description with a [parameters] table."""
    return HMM(read_model(path))
