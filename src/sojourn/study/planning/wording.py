"""A plan in words."""

from collections import Counter

import numpy as np

from sojourn.diagnostics.text import counted, listed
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
_SUBJECTS = {
    "length": "length of series",
    "sequences": "number of sequences",
    "distinctiveness": "distinctiveness of the states (the mean total variation distance between their emissions)",
}
_LOW_COVERAGE = 0.9  # twice as many misses as a 95% interval should have


def quantity(target: Target) -> str:
    """Such as "the mean RMSE of transitions"."""
    if target.measure in ERRORS:
        return f"the mean {NAMES[target.measure]} of {target.subject}"
    return f"the {NAMES[target.measure]}" + (f" to detect {target.subject}" if target.subject else "")


def goals(question: Question) -> str:
    subjects: dict[tuple[str, float], list[str]] = {}
    for target in question.targets:
        subjects.setdefault((target.measure, target.value), []).append(target.subject)

    def goal(measure: str, value: float, names: list[str]) -> str:
        each = "each of " * (len(names) > 1) + listed(names)
        if measure in ERRORS:
            return f"a mean {NAMES[measure]} of at most {value:g} for {each}"
        purpose = f" to detect {each} at the 5% level" if any(names) else ""
        return f"a {NAMES[measure]} of at least {value:g}{purpose}"

    return listed([goal(*key, names) for key, names in subjects.items()])


def design(question: Question, value: float) -> str:
    """Such as "30 sequences of 70 steps"."""
    sizes = question.sizes(value)
    size = f"{sizes['length']:,} steps"
    if sizes["sequences"] > 1 or question.axis.name == "sequences":
        size = f"{counted(sizes['sequences'], 'sequence')} of {size}"
    return size if question.axis.is_size else f"{size} at a distinctiveness of {value:g}"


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
    """What limits the answer; or why there is none, and what to do."""
    if answer.value is None:
        return f"{_shortfall(answer)} {_remedy(answer)}"
    worst = f", in which {answer.limiting_parameter} does worst" * (answer.limiting.measure in ERRORS)
    return f"The last to meet its target is {quantity(answer.limiting)}{worst}."


def _shortfall(answer: Answer) -> str:
    if (point := answer.nearest) is None:
        return f"Even with the true parameters, decoding was right at only {answer.best:.1%} of the simulated steps."
    figure, error = point.measures[answer.limiting].overall()
    return (
        f"In {len(point.records)} replications of {design(answer.question, point.value)}, "
        f"{quantity(answer.limiting)} was {figure:.3g} (standard error {error:.2g}). {_explanation(answer)}"
    )


def _explanation(answer: Answer) -> str:
    question, axis = answer.question, answer.question.axis
    if answer.obstacle == "identical":
        apart = distances(question.truth) + np.eye(question.truth.spec.states)
        first, second = (question.truth.spec.labels[state] for state in np.argwhere(apart == apart.min())[0])
        return f"States {first} and {second} have identical emissions, so more data will not tell them apart."
    if answer.obstacle == "by_sequence":
        return "Each sequence tells only so much of this, however long it is."
    if not axis.is_size:
        return "Moving the states further apart does not help."
    if answer.obstacle == "far":
        expected = answer.asymptotics.figure(answer.limiting, axis.highest)
        outlook = f"expects {expected:.2g}" if np.isfinite(expected) else "finds it undetermined"
        return (
            f"At the limit of the search, {design(question, axis.highest)}, large-sample theory {outlook}; that "
            "size was not simulated."
        )
    if answer.points[-1].value == axis.highest:
        return "That is the limit of the search."
    return "The search ended there, as more did not help."


def _remedy(answer: Answer) -> str:
    axis = answer.question.axis
    if answer.obstacle in ("identical", "ceiling"):
        return "Only more distinct states would help."
    if answer.obstacle == "by_sequence":
        return "Take more sequences, or name the blocks that matter in a dict of targets."
    return f"To search further, raise max_{axis.name}." if axis.is_size else "Take more data."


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
    targeted = np.isin(entries.keys, [target.subject for target in answer.question.targets])
    if len(zeros := entries.names[targeted & (entries.true == 0)]):
        found.append(f"A true value of zero is left out of its block's mean: {', '.join(zeros[:6])}.")
    return found


def methods(answer: Answer) -> str:
    """A paragraph for a paper."""
    question, conditions, axis = answer.question, answer.question.conditions, answer.question.axis
    subject, values = _SUBJECTS[axis.name], [point.value for point in answer.points]
    sentences = [
        f"We used simulation, in Sojourn, to find the {subject} needed for {goals(question)}.",
        f"We assumed a hidden Markov model with {_model_words(question)}.",
    ]
    if values:
        several = f"{len(values)} values from {values[0]:,} to {values[-1]:,}"
        span = several if len(values) > 1 else f"{values[0]:,}"
        share = conditions.missing
        missing = f" with {100 * share:.3g}% of the values missing at random" * bool(share)
        sentences.append(
            f"We simulated {answer.replications:,} data sets{missing} (seed {conditions.seed}), setting the "
            f"{axis.name} to {span}. Each was estimated by {conditions.estimator}, and its states were matched to "
            "the true ones."
        )
    if answer.value is None:
        return " ".join([*sentences, "The target was out of reach.", _shortfall(answer)])
    found = f"From these, we estimate that it takes {design(question, answer.value)} ({_interval(answer)})."
    return " ".join([*sentences, found, f"The last to meet its target was {quantity(answer.limiting)}."])


def _model_words(question: Question) -> str:
    spec = question.truth.spec
    emissions = listed(f"{family.name} emissions for {family.column}" for family in spec.emissions)
    parts = [counted(spec.states, "state"), emissions]
    parts += filter(None, [spec.transitions.phrase])
    parts += [f"terms in {', '.join(spec.factors)}"] * bool(spec.factors)
    parts += [f"random effects by {', '.join(spec.groups)}"] * bool(spec.groups)
    if question.axis.is_size:
        apart = distinctiveness(question.truth)
        parts.append(f"a mean total variation distance of {apart:.2f} between the states' emissions")
    return listed(parts)
