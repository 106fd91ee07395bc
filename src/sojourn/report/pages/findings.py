"""The opening of a report: the data and each state, in plain words."""

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics.checks import Check
from sojourn.diagnostics.checks.dwell import mean_stays
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.summaries import state_summaries
from sojourn.diagnostics.summaries.posterior import doubts
from sojourn.diagnostics.summaries.state_summaries import Rhythm
from sojourn.diagnostics.summaries.tables import count_of_states, state_noun
from sojourn.diagnostics.text import counted, listed
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.report import words
from sojourn.report.drawing import style
from sojourn.report.pages import page

_MOST_COLUMNS = 8  # that a card has room for
_NAMED_LEVELS = 3  # that fit on one of its lines


def title(inspection: Inspection) -> str:
    spec = inspection.model.spec
    names = [family.response.label for family in spec.margins]
    names = names if len(names) <= 4 else [*names[:2], f"{len(names) - 2} more columns"]
    return f"{count_of_states(spec)} in {listed(names)}"


def subtitle(inspection: Inspection) -> str:
    steps, spec = inspection.steps, inspection.model.spec
    parts = [counted(int(inspection.problem.observed.sum()), "observation")]
    if len(steps.ends) > 1 and not spec.latent_classes:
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
    for shares in state_summaries.level_shares(series, weights):
        common = [k for k in np.argsort(-shares, kind="stable")[:_NAMED_LEVELS] if shares[k] >= 0.05]
        said = [f"{levels[k]} ({words.percent(shares[k])})" for k in common]
        facts.append({series.name: ", ".join(said) or ("no common value" if shares.any() else "no values")})
    return facts


def _level(series: Series, mean: float, limits: Array) -> str:
    if np.isnan(mean):
        return "no values"
    if series.family.kind == "angle":
        return f"{mean:z.2f} (± {np.ptp(limits) / 2:.2f})"
    # Digits follow the state's spread, so that a large offset does not round the states together.
    scale = min(max(np.abs(limits).max(), abs(mean)), 10 * np.ptp(limits) or np.inf)
    ends = dict.fromkeys(words.amount(end, 100 if series.family.discrete else scale) for end in limits)
    return f"{words.amount(mean, scale)} ({' to '.join(ends)})"


def _numbers(series: Series, inspection: Inspection) -> list[dict[str, str]]:
    weights, spec = inspection.weights, inspection.model.spec
    means, ranges = (
        state_summaries.state_means(series, weights),
        state_summaries.usual_ranges(series, weights),
    )
    facts = [{series.label: _level(series, mean, limits)} for mean, limits in zip(means, ranges, strict=True)]
    if series.family.ar:
        changes = state_summaries.changes(series, weights, inspection.steps.starts)
        for own, mean, sd in zip(facts, changes["mean"], changes["sd"], strict=True):
            drift, spread = (words.amount(value, 10 * max(sd, abs(mean))) for value in (mean, sd))
            own[f"Change in {words.one_step(spec)}"] = f"{'+' * bool(mean > 0)}{drift} ± {spread}"
    return facts


def _when(rhythm: Rhythm, state: int) -> str:
    if (window := rhythm.window(state)) is None:
        return "no clear pattern"
    return "peaks " + " to ".join(words.phase(end, rhythm.period, rhythm.stamped) for end in window)


def state_cards(inspection: Inspection, rhythm: Rhythm | None) -> page.Block:
    spec, stays = inspection.model.spec, mean_stays(inspection.transition_counts)
    levels = [
        _labels(series, inspection.weights) if series.levels else _numbers(series, inspection)
        for series in state_summaries.most_telling(inspection, inspection.chosen(None), _MOST_COLUMNS)
    ]
    cards, colours = [], style.colours(spec.states)
    for state, name in enumerate(words.state_names(spec)):
        facts = [fact for column in levels for fact in column[state].items()]
        stay = words.duration(spec, stays[state]) if np.isfinite(stays[state]) else "never seen to end"
        share = words.percent(inspection.shares[state])
        if spec.states > 1 and spec.latent_classes:
            facts.append(("Share of rows", share))
        elif spec.states > 1:
            facts += [("Share of time", share), ("Typical stay", stay)]
        if rhythm is not None:
            when = words.cycle_name(rhythm.column, rhythm.period, rhythm.stamped)
            facts.append((when.capitalize() if rhythm.stamped else when, _when(rhythm, state)))
        cards.append((name if spec.names else name.capitalize(), colours[state], facts))
    return page.cards(cards)


def introduction(inspection: Inspection) -> str:
    spec = inspection.model.spec
    noun = state_noun(spec)
    if spec.states == 1:
        return f"The model has one {noun}: it takes the data to behave in the same way throughout."
    sure = (inspection.weights.max(axis=0) > 0.9)[inspection.problem.observed].mean()
    premise = (
        f"A latent class model takes each row to belong to one of {spec.states} classes"
        if spec.latent_classes
        else f"A hidden Markov model takes the data to switch between {spec.states} states"
    )
    recorded = "recorded only in part" if spec.known_states else "not recorded"
    if (known := inspection.problem.known) is not None and (known >= 0).all():
        return f"{premise}, which here are all recorded."
    return (
        f"{premise}, which are {recorded} but show in how the values behave. For {words.percent(sure)} of the "
        f"observations it is at least 90% sure of the {noun}."
    )


def key_to_cards(inspection: Inspection) -> str:
    columns, spec = inspection.chosen(None), inspection.model.spec
    sentences = []
    if not all(series.levels for series in columns):
        sentences.append(
            f"A column's figure is its mean in that {state_noun(spec)}, with the middle 80% of its values in brackets."
        )
    if any(series.family.ar for series in columns):
        sentences.append("A change is given as mean ± sd.")
    if spec.states > 1 and not spec.latent_classes:
        sentences.append("The typical stay is the mean length of a visit.")
    if len(columns) > _MOST_COLUMNS:
        sentences.append(f"The {_MOST_COLUMNS} columns that tell most about the states are shown.")
    return " ".join(sentences)


def verdict(source: Estimate | Sampled, check: Check) -> page.Block:
    if reasons := doubts(source) if isinstance(source, Sampled) else source.doubts:
        return page.verdict(False, "Do not rely on this yet.", " ".join(reasons))
    if check.passed:
        return page.verdict(True, "No fault was found.", f"The estimation converged. {check.verdict}")
    faults = dict.fromkeys(item.aspect.fault for item in check.findings if not item.passed)
    return page.verdict(
        False,
        "Use it with care.",
        f"The model {listed(faults)}. It may still be a useful description, but its intervals, "
        "forecasts and simulations may mislead. The checks below say more.",
    )
