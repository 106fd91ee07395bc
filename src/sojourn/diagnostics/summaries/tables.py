"""Parameters as tables."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics import text
from sojourn.diagnostics.covariates import intercept_rows
from sojourn.diagnostics.summaries.captions import intercept_setting, typical_setting
from sojourn.families.covariance import Covariance
from sojourn.families.links import EDGE
from sojourn.inference.at_covariates import setting_scope, transition_matrix, values_at
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.variance_components import Correlations, VarianceComponent
from sojourn.model.spec.layout import Layout, Parameters
from sojourn.model.spec.spec import Spec


def axis_labels(layout: Layout, key: str) -> list[list[Any]]:
    """What each axis of a parameter runs over: states, levels or design columns."""
    block = layout.keys[key]
    slot = block.slots[key]
    if isinstance(block, Correlations):
        return [effect_names(layout, block.members)] * 2
    if isinstance(block, VarianceComponent):
        return axis_labels(layout, block.like)[: len(slot.shape)]
    axes = [layout.spec.labels] * slot.state_axes
    if slot.name.owner is not None and (key == block.key or block.link.moved == slice(None)):
        axes += layout.spec.families[slot.name.owner].axis_labels(layout.slots[block.key].name.parameter)
    if block.key in layout.chain.blocks:
        axes += [list(range(size)) for size in block.shape[block.state_axes :]]
    return axes + [list(slot.labels)] * bool(slot.labels)


def dimensions(layout: Layout) -> tuple[dict[str, list[str]], dict[str, list[Any]]]:
    """A name for each axis of each parameter, and the labels along the axes by those names."""
    names: dict[str, list[str]] = {}
    coordinates: dict[str, list[Any]] = {}
    for key in layout.keys:
        of_states = {1: ["state"], 2: ["from", "to"]}.get(layout.state_axes(key), [])
        labels = axis_labels(layout, key)
        names[key] = of_states + [f"{key}_{axis}" for axis in range(len(of_states), len(labels))]
        coordinates.update(zip(names[key], labels, strict=True))
    return names, coordinates


def _subscript(entry: tuple[Any, ...]) -> str:
    return f"[{', '.join(map(str, entry))}]"


def subscripts(layout: Layout, key: str) -> list[str]:
    """Such as "[0, 1]", in the order of the raveled array."""
    return list(map(_subscript, itertools.product(*axis_labels(layout, key))))


def entry_names(layout: Layout, key: str) -> list[str]:
    """Such as "transitions[0, 1]", likewise."""
    return [key + subscript for subscript in subscripts(layout, key)]


def effect_names(layout: Layout, members: Iterable[tuple[VarianceComponent, Array]]) -> list[str]:
    """Such as "y.mean[0]", for each of a group's random effects in turn."""
    names: dict[int, str] = {}
    for sd, owners in members:
        for owner, subscript in zip(owners.ravel(), subscripts(layout, sd.key), strict=True):
            names[owner] = sd.stem if owner in names else sd.stem + subscript
    return [names[owner] for owner in sorted(names) if owner >= 0]


def estimated(layout: Layout, key: str) -> Array:
    """Which entries of a parameter are estimated, raveled. Of a symmetric matrix, only one half counts."""
    block = layout.keys[key]
    free = block.free[block.slots[key].where].copy()
    if key == block.key and block.link.sums_to_one:  # one probability of each row follows from the others
        free = free.any(axis=1, keepdims=True) & np.isnan(block.constraints[key]).reshape(free.shape)
    free[list(block.silent)] = False
    return free.ravel()


def _fixed_entries(layout: Layout) -> dict[str, float]:
    """By name, what the user fixed or forbade, or what follows from that."""
    spec = layout.spec
    found: dict[str, float] = {}
    for key, block in layout.keys.items():
        if key not in block.constraints or (
            block is layout.chain.block and (spec.latent_classes or spec.states == 1)
        ):
            continue
        values = np.ravel(block.natural(block.constant) if key == block.key else block.constraints[key])
        is_fixed = ~np.isnan(block.constraints[key]).ravel()
        if isinstance(block, VarianceComponent):
            is_fixed &= (values > 0) & bool(block.like)
        elif key == block.key and block.link.sums_to_one:
            in_row = is_fixed.reshape(len(block.index), -1).any(axis=1)
            is_fixed = ~estimated(layout, key) & in_row.repeat(block.index.shape[1])
        if is_fixed.any():
            found |= dict(zip(np.array(entry_names(layout, key))[is_fixed], values[is_fixed], strict=True))
    return found


def _contrasts(layout: Layout, key: str) -> list[str]:
    """Such as "treated vs control", for each entry of the coefficients of a factor."""
    block = layout.keys[key]
    slot, said = block.slots[key], [""]
    for term in block.design.terms:
        if term.columns == slot.columns and key != block.key:
            parts = []
            for name, is_full in zip(term.term, term.full, strict=True):
                factor = block.design.factors[name]
                labels = factor.labels(is_full)
                # A level whose coefficient is held at 0 is one with the first.
                held = [k - slot.columns.start for k in layout.spec.aliased if block is layout.chain.block]
                same = [labels[k] for k in held if 0 <= k < len(labels) and len(term.term) == 1]
                if factor.levels and not is_full:
                    reference = " or ".join([str(factor.levels[0]), *same])
                    parts.append([f"{label} vs {reference}" for label in labels])
                else:
                    parts.append([""] * len(labels))
            said = [", ".join(filter(None, each)) for each in itertools.product(*parts)]
    return said * (math.prod(slot.shape) // len(said))


def parameter_table(layout: Layout, columns: Mapping[str, Parameters]) -> pd.DataFrame:
    """A row for each estimated entry of each parameter. With a factor, `contrast` names its reference level."""
    keys = layout.keys
    cells = {
        name: np.concatenate([np.ravel(values[key]) for key in keys]) for name, values in columns.items()
    }
    contrasts = [said for key in keys for said in _contrasts(layout, key)]
    names = pd.Index([name for key in keys for name in entry_names(layout, key)], name="parameter")
    table = pd.DataFrame(cells | {"contrast": contrasts}, names)
    table = table[np.concatenate([estimated(layout, key) for key in keys])]
    table = table if (table.contrast != "").any() else table.drop(columns="contrast")
    if setting := intercept_setting(layout):
        table.attrs["caption"] = (
            f"Rows without a colon hold at {setting}. The others are effects of terms, on the link scale."
        )
    return table


def _by_entry(layout: Layout, key: str, values: Array) -> dict[str, Array]:
    """A column for each entry of one state's parameter. Of a covariance matrix, only the variances fit."""
    entries = list(itertools.product(*axis_labels(layout, key)[1:]))
    is_matrix = isinstance(layout.keys[key].link, Covariance)
    return {
        key + _subscript(entry) if len(entries) > 1 else key: column
        for entry, column in zip(entries, values.reshape(layout.spec.states, -1).T, strict=True)
        if not is_matrix or entry[-1] == entry[-2]
    }


def _state_caption(layout: Layout) -> str:
    shown = [block for key, block in layout.blocks.items() if key != "initial"]
    fixed = [f"{name} = {text.number(value)}" for name, value in _fixed_entries(layout).items()]
    sentences = [f"Parameters at {setting}." for setting in filter(None, [typical_setting(layout, shown)])]
    if any(family.ar for family in layout.spec.emissions):
        sentences.append("With ar, the first parameter is the intercept.")
    return " ".join(sentences + ([f"Fixed, not estimated: {text.some(fixed, 8)}."] if fixed else []))


def state_table(model: Parameterised, shares: Array | None) -> pd.DataFrame:
    """Madsen's table: each state's share, emission parameters and transitions, at typical covariates.

    `attrs["probabilities"]` names the columns that are printed with three decimals, and `attrs["emissions"]` those
    of the emissions.
    """
    layout, spec = model.layout, model.spec
    scope = setting_scope(spec, None)
    columns: dict[str, Any] = {} if shares is None else {"share": shares}
    probabilities = list(columns)
    for key, block in layout.keys.items():
        if block.slots[key].name.owner is None or isinstance(block, VarianceComponent):
            continue
        if key == block.key:
            values = values_at(block, model.tensors[key], intercept_rows(block, scope)).copy()
            values[list(block.silent)] = np.nan
            values[layout.ranges[key].may_be_zero & (values < 2 * EDGE)] = 0
            columns |= (entries := _by_entry(layout, key, values))
            probabilities += entries if layout.ranges[key].name in ("prob", "probs") else ()
        elif block.slots[key].name.parameter == "ar":
            columns |= _by_entry(layout, key, model.parameters[key])
    of_emissions = list(columns)[shares is not None :]
    if not layout.chain.is_expanded and not spec.latent_classes:
        matrix = transition_matrix(model, None)
        columns |= (entries := {f"to {label}": to for label, to in zip(spec.labels, matrix.T, strict=True)})
        probabilities += entries
    table = pd.DataFrame(columns, pd.Index(spec.labels, name=state_noun(spec)))
    table.attrs |= {"probabilities": probabilities, "emissions": of_emissions}
    if caption := _state_caption(layout):
        table.attrs["caption"] = caption
    return table


def state_noun(spec: Spec) -> str:
    return "class" if spec.latent_classes else "state"


def count_of_states(spec: Spec) -> str:
    if spec.latent_classes:
        return f"{spec.states} latent class{'es' * (spec.states > 1)}"
    return text.counted(spec.states, "state")
