"""sojourn forecast."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sojourn.cli.flags import NO_READING_FLAGS, DataPath, ReadingFlags


def forecast(
    model: Path,
    data: DataPath,
    /,
    *,
    steps: int,
    covariates: Path | None = None,
    level: float = 0.95,
    draws: int | None = None,
    seed: int = 0,
    known_states: Annotated[bool, Parameter(negative="--no-known-states")] = True,
    reading: ReadingFlags = NO_READING_FLAGS,
    output: Path | None = None,
    json: bool = False,
) -> None:
    """Forecast the steps after the data: each response with an interval, and the states, as CSV.

    Parameters
    ----------
    model
        A saved model.
    data
        A text, workbook, Parquet, JSON, zip, Stata, SPSS, SAS or R file, or - for standard input.
    steps
        How many steps ahead.
    covariates
        A file with the future values of the model's covariates, a row a step. Cycles need none.
    level
        The probability within the interval.
    draws
        How many paths to simulate, where no exact forecast is possible.
    seed
        For those paths.
    known_states
        Whether to go on from the data's known states.
    output
        Write to this file instead of standard output.
    json
        One JSON object with index, states, summary, scales and, for labels, probabilities.
    """
    import pandas as pd

    from sojourn.api.hmm import load_hmm
    from sojourn.cli import inputs, outputs
    from sojourn.io.files import refuse_overwrite

    refuse_overwrite([output], [model, data, covariates], dash=True)
    hmm = load_hmm(model)
    spec = hmm._model.spec
    with outputs.working():
        table, ahead = inputs.read_for(spec, data, reading), inputs.read_covariates(spec, covariates, reading)
        result = hmm.forecast(steps, table, ahead, draws=draws, seed=seed, known_states=known_states)
        summaries = {name: result.summary(level, name) for name in spec.responses}
        names = [item.column for item in spec.margins if item.kind == "label"]
        labels = {name: result.probabilities(name) for name in names}
    for name, summary in summaries.items():
        if result.scales[name] != name:
            outputs.note(f"The forecast is of {result.scales[name]}, not of {name} itself.")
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
    index = result.index.to_frame()
    if json:
        content = {
            "index": index,
            "states": result.states.to_numpy(),
            "summary": summary,
            "scales": result.scales,
            "probabilities": labels,
        }
        outputs.write_text(outputs.json_text(content), output)
        return
    shares = [part.add_prefix(f"{name}=") for name, part in labels.items()]
    parts = [index, summary, *shares, result.states.add_prefix("probability_")]
    outputs.write_table(pd.concat(parts, axis=1), output, False)
