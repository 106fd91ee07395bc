"""Hidden Markov models: plan, fit, check and forecast."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sojourn.api.fit import Fit as Fit
    from sojourn.api.forecast import Forecast as Forecast
    from sojourn.api.hmm import HMM as HMM
    from sojourn.api.hmm import load as load
    from sojourn.api.model import Model as Model
    from sojourn.api.model import compare as compare
    from sojourn.api.plan import Plan as Plan
    from sojourn.api.plan import plan as plan
    from sojourn.api.posterior import Posterior as Posterior
    from sojourn.api.ranking import Ranking as Ranking
    from sojourn.api.study import Study as Study
    from sojourn.api.study import StudyResult as StudyResult
    from sojourn.api.study import load_study as load_study
    from sojourn.data.reading import read_table as read_table
    from sojourn.errors import SojournError as SojournError
    from sojourn.errors import SojournWarning as SojournWarning
    from sojourn.families.base import Family as Family
    from sojourn.families.base import Parameter as Parameter
    from sojourn.families.categorical import Categorical as Categorical
    from sojourn.families.gamma import Gamma as Gamma
    from sojourn.families.normal import Normal as Normal
    from sojourn.families.poisson import Poisson as Poisson
    from sojourn.model.transitions import Transitions as Transitions
    from sojourn.study.estimators import Gibbs as Gibbs
    from sojourn.study.estimators import MaximumLikelihood as MaximumLikelihood

__version__ = "0.1.0"

# Names load on first use, so that the command's help need not wait for numba and pandas.
_HOMES = {
    "Categorical": "families.categorical",
    "Family": "families.base",
    "Fit": "api.fit",
    "Forecast": "api.forecast",
    "Gamma": "families.gamma",
    "Gibbs": "study.estimators",
    "HMM": "api.hmm",
    "MaximumLikelihood": "study.estimators",
    "Model": "api.model",
    "Normal": "families.normal",
    "Parameter": "families.base",
    "Plan": "api.plan",
    "Poisson": "families.poisson",
    "Posterior": "api.posterior",
    "Ranking": "api.ranking",
    "SojournError": "errors",
    "SojournWarning": "errors",
    "Study": "api.study",
    "StudyResult": "api.study",
    "Transitions": "model.transitions",
    "compare": "api.model",
    "load": "api.hmm",
    "load_study": "api.study",
    "plan": "api.plan",
    "read_table": "data.reading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sojourn' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sojourn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
