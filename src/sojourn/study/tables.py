"""A study's records as tables, and what a reader should know of them."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sojourn.diagnostics.text import counted, some
from sojourn.study.design import StudyDesign
from sojourn.study.entries import Entries
from sojourn.study.measures import OF_BLOCKS, Measure, entry_measures, fit_measures
from sojourn.study.records import Records
from sojourn.study.running.runner import Results
from sojourn.study.scenario import Scenario

Columns = dict[str, Any]


def stacked(table: Callable[[Scenario, Records], Columns], results: Results) -> pd.DataFrame:
    """One of the tables below for every scenario, with the scenario's labels in front."""
    parts = [
        pd.DataFrame(scenario.labels | table(scenario, records)) for scenario, records in results.items()
    ]
    return pd.concat(parts, ignore_index=True)


def _with_errors(figures: Mapping[str, tuple[Any, Any]]) -> Columns:
    """The figures first, and then their Monte Carlo standard errors."""
    errors = {f"{name}_se": error for name, (_, error) in figures.items()}
    return {name: figure for name, (figure, _) in figures.items()} | errors


def _named(entries: Entries) -> Columns:
    return {
        "block": entries.keys.astype(object),
        "parameter": entries.names.astype(object),
        "true_value": entries.true,
    }


def summary(scenario: Scenario, records: Records) -> Columns:
    entries, rows = scenario.entries, []
    measures = entry_measures(entries, records)
    # Errors within a row of probabilities sum to zero, so their mean says little.
    sizes = Measure(measures["bias"].scores * np.sign(measures["bias"].by_entry()[0]))
    chosen = {name: measures[name] for name in OF_BLOCKS} | {"unsigned_bias": sizes}
    of_fits = {name: measure.overall() for name, measure in fit_measures(records).items()}
    for key, places in entries.blocks.items():
        figures = {name: measure.of(places).overall() for name, measure in chosen.items()} | of_fits
        zeros = int((entries.true[entries.keys == key] == 0).sum())
        counts = {"replications": len(records), "parameters": len(places), "zeros_left_out": zeros}
        rows.append({"block": key} | _with_errors(figures) | counts)
    return pd.DataFrame(rows).to_dict("list")


def by_parameter(scenario: Scenario, records: Records) -> Columns:
    entries = scenario.entries
    figures = {name: measure.by_entry() for name, measure in entry_measures(entries, records).items()}
    columns = _named(entries) | _with_errors(figures)
    spread = columns.pop("mean_se") * np.sqrt((~records.failed).sum())
    in_block = np.nan_to_num(entries.true) != 0
    return columns | {"sd": spread, "replications": len(records), "in_block": in_block}


def replications(scenario: Scenario, records: Records) -> Columns:
    return {
        "replication": records.replication,
        "seed": list(map(scenario.seed, records.replication)),
        "failed": records.failed,
        "converged": records.converged,
        "decoding_accuracy": records.accuracy,
        "failure": records.failure,
    }


def estimates(scenario: Scenario, records: Records) -> Columns:
    entries = scenario.entries
    numbers = records.values.transpose(1, 0, 2).reshape(3, -1)
    return (
        {"replication": np.repeat(records.replication, len(entries.names))}
        | {name: np.tile(values, len(records)) for name, values in _named(entries).items()}
        | dict(zip(("estimate", "lower", "upper"), numbers, strict=True))
    )


def description(design: StudyDesign) -> str:
    """The study in a sentence or two."""
    conditions, count = design.conditions, len(design.replications)
    missing = f" {100 * conditions.missing:.3g}% of the values are missing at random."
    return (
        f"{sum(design.replications.values()):,} simulated replications in {counted(count, 'scenario')}, "
        f"estimated by {conditions.estimator}, with seed {conditions.seed}."
        + missing * bool(conditions.missing)
        + " The fitted model is not the truth's own." * bool(conditions.model)
    )


def notes(design: StudyDesign, results: Results) -> list[str]:
    total, wanted = sum(map(len, results.values())), sum(design.replications.values())
    found = []
    if total < wanted:
        found.append(
            f"Only {total:,} of {wanted:,} replications are finished. Run the study again for the rest."
        )
    if design.conditions.same_data:
        found.append(
            "Each scenario refits one data set, so the figures describe that data set and the estimator's own "
            "randomness, and not how the estimator does on new data."
        )
    if failures := Counter(text for records in results.values() for text in records.failure if text):
        found.append(
            f"{failures.total():,} of {total:,} fits failed, and the figures are those of the others. The commonest "
            f"cause: {failures.most_common(1)[0][0]}"
        )
    if unsettled := sum(int((~records.converged & ~records.failed).sum()) for records in results.values()):
        found.append(
            f"{unsettled:,} of {total:,} fits did not converge. They are in the figures all the same."
        )
    entries = [scenario.entries for scenario in results]
    if zeros := dict.fromkeys(name for item in entries for name in item.names[item.true == 0]):
        found.append(
            f"A true value of zero is left out of the block figures and the relative ones: {some(zeros, 6)}."
        )
    if lacking := dict.fromkeys(key for item in entries for key in item.keys[np.isnan(item.true)]):
        found.append(f"The truth has no counterpart of {some(lacking, 6)}, so errors are not defined there.")
    if any(np.isinf(records.values).any() for records in results.values()):
        found.append("A width is infinite where the data of some replication did not determine a parameter.")
    return found
