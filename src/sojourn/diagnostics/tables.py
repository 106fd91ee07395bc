"""Parameters as tables."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics.covariates import intercept_rows
from sojourn.families.covariance import Covariance
from sojourn.inference.settings import setting_scope, transition_matrix, values_at
from sojourn.model.layout import Layout, Parameters
from sojourn.model.parameterised import Parameterised
from sojourn.model.random.spreads import Correlations, Spread


def axis_labels(layout: Layout, key: str) -> list[list[Any]]:
    """What each axis of a parameter runs over: states, levels or design columns."""
    slot = layout.keys[key].slots[key]
    if isinstance(spread := layout.keys[key], Correlations):
        return [effect_names(layout, spread.members)] * 2
    if isinstance(spread, Spread):
        return axis_labels(layout, spread.like)[: len(slot.shape)]
    axes = [layout.spec.labels] * layout.state_axes(key)
    for family in layout.spec.emissions:
        for name, block in layout.of_family(family).items():
            if block is layout.keys[key]:
                axes += (
                    family.axis_labels(name) if key == block.key or block.link.moved == slice(None) else []
                )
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


def _entry_name(key: str, entry: tuple[Any, ...]) -> str:
    return f"{key}[{', '.join(map(str, entry))}]"


def entry_names(layout: Layout, key: str) -> list[str]:
    """Such as "transitions[0, 1]", in the order of the raveled array."""
    return [_entry_name(key, entry) for entry in itertools.product(*axis_labels(layout, key))]


def effect_names(layout: Layout, members: Iterable[tuple[Spread, Array]]) -> list[str]:
    """Such as "y.mean[0]", for each of a group's random effects in turn."""
    names: dict[int, str] = {}
    for spread, owners in members:
        stem = spread.key.rpartition(":sd(")[0]
        for owner, name in zip(owners.ravel(), entry_names(layout, spread.key), strict=True):
            names[owner] = stem if owner in names else stem + name.removeprefix(spread.key)
    return [names[owner] for owner in sorted(names) if owner >= 0]


def parameter_table(layout: Layout, columns: Mapping[str, Parameters]) -> pd.DataFrame:
    """A row for each entry of each parameter, but for the zero coefficients of reference logits."""
    parts = []
    for key, block in layout.keys.items():
        part = pd.DataFrame(
            {name: np.ravel(values[key]) for name, values in columns.items()}, entry_names(layout, key)
        )
        where = block.slots[key].where
        if isinstance(block, Spread):
            part = part[np.ravel(block.free) | (np.ravel(block.constraints[key]) > 0) & bool(block.like)]
        if isinstance(block.link, Covariance) and key == block.key:
            part = part[~np.resize(np.asarray(block.link.unused), len(part))]  # the mirrored half
        parts.append(
            part if key == block.key else part[np.ravel(block.free[where] | (block.constant[where] != 0))]
        )
    return pd.concat(parts).rename_axis("parameter")


def _by_entry(layout: Layout, key: str, values: Array) -> dict[str, Array]:
    """A column for each entry of one state's parameter. Of a covariance matrix, only the variances fit."""
    entries = list(itertools.product(*axis_labels(layout, key)[1:]))
    is_matrix = isinstance(layout.keys[key].link, Covariance)
    return {
        _entry_name(key, entry) if len(entries) > 1 else key: column
        for entry, column in zip(entries, values.reshape(layout.spec.states, -1).T, strict=True)
        if not is_matrix or entry[-1] == entry[-2]
    }


def state_table(model: Parameterised, shares: Array | None) -> pd.DataFrame:
    """Madsen's table: each state's share, emission parameters and transitions, at typical covariates."""
    layout, spec = model.layout, model.spec
    scope = setting_scope(spec, None)
    columns: dict[str, Any] = {} if shares is None else {"share": shares}
    for key, block in layout.keys.items():
        if key in ("transitions", "initial") or isinstance(block, Spread):
            continue
        if key == block.key:
            values = values_at(block, model.tensors[key], intercept_rows(block, scope))
            columns |= _by_entry(layout, key, values)
        elif key.endswith(".ar"):
            columns |= _by_entry(layout, key, model.parameters[key])
    if spec.transitions.order == 1:
        matrix = transition_matrix(model, None)
        columns |= {f"to {label}": to for label, to in zip(spec.labels, matrix.T, strict=True)}
    return pd.DataFrame(columns, pd.Index(spec.labels, name="state"))
