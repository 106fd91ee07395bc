"""A plan in words."""

from collections import Counter

import numpy as np

from sojourn.diagnostics.summary import describe
from sojourn.study.distinctiveness import distances, distinctiveness
from sojourn.study.measures import entry_measures
from sojourn.study.planning.answer import Answer
from sojourn.study.planning.question import Question
from sojourn.study.planning.targets import ERRORS, Target

NAMES = {
    "rmse": "RMSE",
    "relative_rmse": "relative RMSE",
    "width": "95% interval width",
    "power": "power",
    "decoding_accuracy": "decoding accuracy",
    "failed": "share of failed fits",
}
_LOW_COVERAGE = 0.9


def quantity(target: Target) -> str:
    """Such as "the mean RMSE of transitions"."""
    if target.measure in ERRORS:
        return f"the mean {NAMES[target.measure]} of {target.subject}"
    return f"the {NAMES[target.measure]}" + (f" to detect {target.subject}" if target.subject else "")


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def goals(question: Question) -> str:
    subjects: dict[tuple[str, float], list[str]] = {}
    for target in question.targets:
        subjects.setdefault((target.measure, target.value), []).append(target.subject)

    def goal(measure: str, value: float, names: list[str]) -> str:
        each = "each of " * (len(names) > 1) + _listed(names)
        if measure in ERRORS:
            return f"a mean {NAMES[measure]} of at most {value:g} for {each}"
        return f"a {NAMES[measure]} of at least {value:g}" + (
            f" to detect {each} at the 5% level" if any(names) else ""
        )

    return _listed([goal(*key, names) for key, names in subjects.items()])


def design(question: Question, value: float) -> str:
    """Such as "30 sequences of 70 steps"."""
    sizes = question.sizes(value)
    several = sizes["sequences"] > 1 or question.axis.name == "sequences"
    size = (
        f"{sizes['sequences']:,} sequence{'s' * (sizes['sequences'] > 1)} of " * several
        + f"{sizes['length']:,} steps"
    )
    return size if question.axis.is_size else f"a distinctiveness of {value:g} with {size}"


def headline(answer: Answer) -> str:
    question = answer.question
    if answer.value is None or answer.interval is None:
        return f"Out of reach: {goals(question)}."
    found = design(question, answer.value)
    return f"It takes {found} ({_interval(answer)}) to reach {goals(question)}."


def _interval(answer: Answer) -> str:
    axis, (lower, upper) = answer.question.axis, answer.interval or (0, 0)
    if upper == axis.lowest:
        return "the least that was considered"
    return f"95% Monte Carlo interval {lower:,} to {upper:,}{' or more' * (upper == axis.highest)}"


def reason(answer: Answer) -> str:
    """What limits the answer, or why there is none."""
    question, target, point = answer.question, answer.limiting, answer.nearest
    if point is None:
        return (
            f"Even with the true parameters, decoding is right at only {answer.best:.3f} of the steps of a long "
            "simulation. No amount of data helps; more distinct or longer-lasting states would."
        )
    worst = f", whose largest is that of {answer.limiting_parameter}" * (target.measure in ERRORS)
    if answer.value is not None:
        return f"The limit is {quantity(target)}{worst}."
    figure, error = point.measures[target].overall()
    simulated = (
        f"In {len(point.records)} replications of {design(question, point.value)}, {quantity(target)} was "
        f"{figure:.3g} (standard error {error:.2g})."
    )
    return f"{simulated} {_explanation(answer)}"


def _explanation(answer: Answer) -> str:
    question, axis = answer.question, answer.question.axis
    if answer.obstacle == "identical":
        apart = distances(question.truth) + np.eye(question.truth.spec.states)
        first, second = (question.truth.spec.labels[state] for state in np.argwhere(apart == apart.min())[0])
        return f"States {first} and {second} have identical emissions, so more data will not tell them apart."
    if answer.obstacle == "by_sequence":
        return (
            "Each sequence tells only so much of this, however long it is. Take more sequences, or name the blocks "
            "that matter in a dict of targets."
        )
    if not axis.is_size:
        return "Moving the states further apart does not help. Take more data."
    raising = f"To search further, raise max_{axis.name}."
    if answer.obstacle != "far":
        return (
            f"That is the limit of the search. {raising}"
            if answer.nearest and answer.nearest.value == axis.highest
            else "The search stopped there, as more data did not help."
        )
    expected = answer.asymptotics.figure(answer.limiting, axis.highest)
    outlook = f"expects {expected:.2g}" if np.isfinite(expected) else "finds it undetermined"
    return (
        f"At the limit of the search, {design(question, axis.highest)}, large-sample theory {outlook}; that size "
        f"was not simulated. {raising}"
    )


def notes(answer: Answer) -> list[str]:
    if (point := answer.nearest) is None:
        return []
    records, entries, found = point.records, point.scenario.entries, []
    where = f"With {design(answer.question, point.value)}"
    if records.failed.any():
        cause = Counter(records.failure[records.failed]).most_common(1)[0][0]
        found.append(f"{where}, {records.failed.mean():.1%} of the fits failed. The commonest cause: {cause}")
    if (share := (~records.converged & ~records.failed).mean()) > 0.05:
        found.append(
            f"{where}, {share:.0%} of the fits did not converge. They are in the figures all the same."
        )
    coverage = entry_measures(entries, records)["coverage"]
    for key, places in entries.blocks.items():
        figure, error = coverage.of(places).overall()
        if figure + error < _LOW_COVERAGE:
            found.append(f"{where}, the 95% intervals of {key} held the truth only {figure:.0%} of the time.")
    judged = np.isin(entries.keys, [target.subject for target in answer.question.targets])
    if len(zeros := entries.names[judged & (entries.true == 0)]):
        found.append(f"A true value of zero is left out of its block's mean: {', '.join(zeros[:6])}.")
    return found


def methods(answer: Answer) -> str:
    """A paragraph for a paper."""
    question, conditions = answer.question, answer.question.conditions
    subject = {"length": "length of series", "sequences": "number of sequences"}.get(
        question.axis.name, "distinctiveness of the states"
    )
    apart = f", with a distinctiveness (mean total variation distance between the states' emissions) of {distinctiveness(question.truth):.2f}"
    missing = f", with {conditions.missing:.0%} of the values missing at random" * bool(conditions.missing)
    sentences = [
        f"We used simulation, in Sojourn, to find the {subject} needed for {goals(question)}.",
        f"We assumed a hidden Markov model ({describe(question.truth.spec)}){apart * question.axis.is_size}.",
    ]
    if answer.points:
        values = [point.value for point in answer.points]
        span = (
            f"{len(values)} values from {values[0]:,} to {values[-1]:,}" if values[1:] else f"{values[0]:,}"
        )
        sentences.append(
            f"We simulated {answer.replications:,} data sets in all (seed {conditions.seed}){missing}, setting the "
            f"{subject} to {span}. Each was estimated by {conditions.estimator}, and its states were matched to the "
            "true ones."
        )
    if answer.value is None:
        return " ".join(
            [
                *sentences,
                "The target was out of reach.",
                reason(answer).partition(" Take more")[0].partition(" To search")[0],
            ]
        )
    found = f"Interpolating between them, the target was met with {design(question, answer.value)} ({_interval(answer)})."
    return " ".join([*sentences, found, f"The last to meet its target was {quantity(answer.limiting)}."])
