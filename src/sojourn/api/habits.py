"""Calls that users bring from hmmlearn, each refused with the call that does the job here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from sojourn.errors import SojournError

Class = TypeVar("Class", bound=type)

OF_FITTED = {
    "predict": "decode(data)",
    "predict_proba": "smoothed(data)",
    "score_samples": "score(data) and smoothed(data)",
    "sample": "simulate(length)",
    "transmat_": 'parameters["transitions"]',
    "startprob_": 'parameters["initial"] or stationary()',
    "means_": 'parameters["<column>.mean"]',
    "covars_": 'parameters["<column>.sd"]',
    "emissionprob_": 'parameters["<column>.probs"]',
}
_QUERIES = {name: name for name in ("score", "decode", "filtered", "smoothed", "simulate", "parameters")}
OF_MODELS = {
    name: f"fit = model.fit(data), or model.given({{...}}), and then fit.{query}: a Model holds no values"
    for name, query in (_QUERIES | {"predict": "decode", "predict_proba": "smoothed"}).items()
}


class HabitError(SojournError, AttributeError):
    """A name from hmmlearn. It is an AttributeError too, so that hasattr keeps working."""


def _refuse(name: str, instead: str, _: object) -> None:
    raise HabitError(f"Sojourn has no {name} here. Use {instead}.")


def refusing(habits: Mapping[str, str]) -> Callable[[Class], Class]:
    """Gives a class a property for each name, which says what to use instead."""

    def decorate(cls: Class) -> Class:
        for name, instead in habits.items():
            setattr(cls, name, property(partial(_refuse, name, instead), doc=f"Use {instead}."))
        return cls

    return decorate


def refuse_lengths(lengths: Any) -> None:
    """hmmlearn's way to separate sequences."""
    if lengths is not None:
        raise SojournError(
            "Sojourn takes no lengths=. Pass a list with one array or frame for each sequence, such as "
            "np.split(X, np.cumsum(lengths)[:-1]), or name a column in Model(sequence=...)."
        )
