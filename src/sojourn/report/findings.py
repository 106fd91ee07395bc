"""The opening of a report: the data and each state, in plain words."""

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics import portraits
from sojourn.diagnostics.dwell import mean_stays
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.portraits import Rhythm
from sojourn.families.links import wrapped
from sojourn.report import page, style, words

_MOST_COLUMNS = 8
_NAMED_LEVELS = 3


def title(inspection: Inspection) -> str:
    spec = inspection.model.spec
    names = (
        spec.responses
        if len(spec.responses) <= 4
        else [*spec.responses[:2], f"{len(spec.responses) - 2} more columns"]
    )
    return f"{words.counted(spec.states, 'state')} in {words.listed(names)}"


def subtitle(inspection: Inspection) -> str:
    steps, spec = inspection.steps, inspection.model.spec
    parts = [words.counted(int(inspection.observed.sum()), "observation")]
    if len(steps.ends) > 1:
        parts[0] += f" in {len(steps.ends):,} sequences"
    if isinstance(steps.time, pd.DatetimeIndex):
        dates = dict.fromkeys(f"{t.day} {t:%B %Y}" for t in (steps.time.min(), steps.time.max()))
        parts += [f"every {words.one_step(spec).removeprefix('one ')}", " to ".join(dates)]
        parts += [f"times in {steps.time.tz}"] * bool(steps.time.tz)
    elif steps.time is not None:
        parts.append(f"{spec.time} {steps.time.min():.10g} to {steps.time.max():.10g}")
    return ", ".join(parts) + "."


def _labels(series: Series, weights: Array) -> list[dict[str, str]]:
    facts, levels = [], series.levels or []
    for shares in portraits.level_shares(series, weights):
        common = [k for k in np.argsort(-shares, kind="stable")[:_NAMED_LEVELS] if shares[k] >= 0.05]
        said = [f"{levels[k]} ({words.percent(shares[k])})" for k in common]
        facts.append({series.name: ", ".join(said) or "no common value"})
    return facts


def _numbers(series: Series, inspection: Inspection) -> list[dict[str, str]]:
    weights, spec = inspection.weights, inspection.model.spec
    means, ranges = portraits.state_means(series, weights), portraits.usual_ranges(series, weights)
    is_angle, facts = series.family.kind == "angle", []
    for mean, limits in zip(means, ranges, strict=True):
        # Digits follow the state's spread, so that a large offset does not round the states together.
        scale = min(max(np.abs(limits).max(), abs(mean)), 10 * np.ptp(limits) or np.inf)
        shown = wrapped(limits) if is_angle else limits
        usual = " to ".join(
            dict.fromkeys(words.amount(end, 100 if series.family.discrete else scale) for end in shown)
        )
        said = f"{words.amount(mean, scale)} (mostly {usual})"
        facts.append({f"Mean {series.name}": "no values" if np.isnan(mean) else said})
    if series.family.ar and not is_angle:
        changes = portraits.mean_changes(series, weights, inspection.steps.starts)
        for own, change in zip(facts, changes, strict=True):
            said = words.amount(change, np.abs(changes).max() * 3)
            own[f"Its change in {words.one_step(spec)}"] = "+" * bool(change > 0) + said
    return facts


def _when(rhythm: Rhythm, state: int) -> str:
    if (window := rhythm.window(state)) is None:
        return "no clear pattern"
    return "peaks " + " to ".join(words.phase(end, rhythm.period, rhythm.stamped) for end in window)


def state_cards(inspection: Inspection, rhythm: Rhythm | None) -> page.Cards:
    spec, stays = inspection.model.spec, mean_stays(inspection.moves)
    levels = [
        _labels(series, inspection.weights) if series.levels else _numbers(series, inspection)
        for series in inspection.chosen(None)[:_MOST_COLUMNS]
    ]
    cards = []
    for state, (name, colour) in enumerate(
        zip(words.state_names(spec), style.colours(spec.states), strict=True)
    ):
        facts = [fact for column in levels for fact in column[state].items()]
        stay = words.duration(spec, stays[state]) if np.isfinite(stays[state]) else "never seen to end"
        facts += [("Share of time", words.percent(inspection.shares[state])), ("Typical stay", stay)]
        if rhythm is not None:
            when = words.cycle_name(rhythm.column, rhythm.period, rhythm.stamped)
            facts.append((when.capitalize() if rhythm.stamped else when, _when(rhythm, state)))
        cards.append(page.Card(name if spec.names else name.capitalize(), colour, facts))
    return page.Cards(cards)


def introduction(inspection: Inspection) -> str:
    spec = inspection.model.spec
    if spec.states == 1:
        return "The model has one state: it takes the data to behave in the same way throughout."
    sure = (inspection.weights.max(axis=0) > 0.9)[inspection.observed].mean()
    return (
        f"A hidden Markov model takes the data to switch between {spec.states} states, which are not recorded but "
        f"show in how the values behave. For {words.percent(sure)} of the observations it is at least 90% sure of "
        "the state."
    )
