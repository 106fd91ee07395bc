"""One forecast, or those of many groups, as CSV or JSON."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sojourn.api.forecast import Forecast
from sojourn.cli import outputs


class Tables(NamedTuple):
    """Each has a row for each step ahead."""

    steps: pd.DataFrame  # their labels
    states: pd.DataFrame
    summaries: dict[str, pd.DataFrame]  # by response
    labels: dict[str, pd.DataFrame]  # the probabilities of a response's labels
    scales: dict[str, str]


def of_forecast(result: Forecast, level: float, group: dict[str, Any]) -> Tables:
    """`group` holds the labels, by column, that go before those of the steps."""
    steps = result.index.to_frame(index=False)
    steps = pd.concat(
        [pd.DataFrame(group, steps.index), steps.drop(columns=list(group), errors="ignore")], axis=1
    )
    summaries = {name: result.summary(level, name) for name in result.columns}
    names = [item.column for item in result._distribution.spec.margins if item.kind == "label"]
    return Tables(
        steps, result.states, summaries, {name: result.probabilities(name) for name in names}, result.scales
    )


def joined(parts: list[Tables]) -> Tables:
    def stacked(frames: Any) -> pd.DataFrame:
        return pd.concat(frames, ignore_index=True)

    first = parts[0]
    return Tables(
        stacked(part.steps for part in parts),
        stacked(part.states for part in parts),
        {name: stacked(part.summaries[name] for part in parts) for name in first.summaries},
        # A group's model gives no chance to a label that it has never seen.
        {name: stacked(part.labels[name] for part in parts).fillna(0) for name in first.labels},
        first.scales,
    )


def write(tables: Tables, output: Path | None, as_json: bool) -> None:
    steps, states, summaries, labels, scales = tables
    for name, summary in summaries.items():
        if scales[name] != name:
            outputs.note(f"The forecast is of {scales[name]}, not of {name} itself.")
        if "mean" in summary and (summary["mean"].isna() & summary["median"].notna()).any():
            outputs.note(
                f"Where the mean of {name} is empty, the forecast's tails are too heavy to have one."
            )
        if "present" in summary:
            outputs.note(
                f"The figures of {name} are given that it has a value; present is the chance of that."
            )
    several = len(summaries) > 1
    summary = pd.concat([part.add_prefix(f"{name}_" * several) for name, part in summaries.items()], axis=1)
    if as_json:
        content = {
            "index": steps,
            "states": states.to_numpy(),
            "summary": summary,
            "scales": scales,
            "probabilities": labels,
        }
        outputs.write_text(outputs.json_text(content), output)
        return
    shares = [part.add_prefix(f"{name}=") for name, part in labels.items()]
    outputs.write_table(
        pd.concat([steps, summary, *shares, states.add_prefix("probability_")], axis=1), output, False
    )
