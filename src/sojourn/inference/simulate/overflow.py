"""Refusing simulated values that no data set could hold, with the cause."""

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.autoregressive import largest_roots
from sojourn.families.base import Family
from sojourn.formulas.response import Response
from sojourn.inference.feedback import Feedback
from sojourn.model.parameterised import Parameterised
from sojourn.timegrid.steps import Steps


def unrecordable(family: Family, y: Array) -> Array:
    """Which draws no recorded value stands for."""
    response, is_lost = family.response, ~np.isfinite(y)
    if response.transformed:
        is_lost |= _is_at_an_end(response, response.inverse(y)) & ~family.is_atom(y)
    return is_lost


def _is_at_an_end(response: Response, recorded: Array) -> Array:
    """What lies beyond a transform's range, or overflows, lands on one of its ends."""
    return np.isin(recorded, response.inverse(np.array([-np.inf, np.inf])))


def checked_readings(response: Response, differences: Array, steps: Steps) -> Array:
    """The column that has these differences, unless no column could. The sequences are of one length."""
    assert response.level is not None
    readings = response.readings(differences.reshape(len(steps.ends), -1)).ravel()
    is_lost = _is_at_an_end(response.level, readings) & (steps.places > 0)
    is_lost |= (readings != 0) & (np.abs(readings) < np.finfo(float).tiny)
    for step in np.flatnonzero(is_lost)[:1]:
        raise SojournError(
            f"Cannot simulate {response.column!r}: by step {steps.places[step] + 1:,}, {response.quantity} adds up "
            f"to a {response.level.text} that no value of {response.column!r} gives. Simulate shorter sequences, or "
            "model a column that holds the differences."
        )
    return readings


def check_recordable(
    model: Parameterised, steps: Steps, path: Array, family: Family, y: Array, wanted: Array
) -> None:
    """Refuse draws of one column that the model itself could not read back."""
    response = family.response
    for step in np.flatnonzero(unrecordable(family, y) & wanted)[:1]:
        raise SojournError(
            f"Cannot simulate {family.column!r}: at step {steps.places[step] + 1:,}, in state "
            f"{model.spec.labels[path[step]]}, {response.text} comes out as {y[step]:.4g}"
            + (f", which no value of {family.column!r} gives" if response.transformed else "")
            + f". {_cause(model, family, y[step])}"
        )


def _cause(model: Parameterised, family: Family, y: float) -> str:
    feedback = Feedback(model.layout)
    is_cut_off = family.response.transformed and abs(y) < 30  # no log or logit rounds off so near 0
    if is_cut_off:
        return (
            f"This {family.name} reaches past the range of the transform. Choose a family or a transform that stays "
            "within it, such as Gamma or log, or give the limit in censored_below= or censored_above=."
        )
    if family.ar and (root := largest_roots(model.parameters[family.ar_key]).max()) >= 1:
        return f"Its autoregression is explosive (root {root:.4g}). Simulate fewer steps, or fit with stable=True."
    if family.ar or feedback.is_driven(feedback.family_of[family.column]):
        return "Past responses drive it too far, or its tails are too heavy. Weaken the terms that read them."
    return f"The tails of this {family.name} are too heavy, or its parameters too large."
