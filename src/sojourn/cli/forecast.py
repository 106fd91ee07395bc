"""sojourn forecast."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from sojourn.cli.flags import NO_READING_FLAGS, DataPath, ReadingFlags


def forecast(
    model: Path,
    data: DataPath,
    /,
    *,
    steps: int,
    by: list[str] | None = None,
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
        A saved model or fleet.
    data
        A text, workbook, Parquet, JSON, zip, Stata, SPSS, SAS or R file, or - for standard input.
    steps
        How many steps ahead.
    by
        The column that tells groups apart, each of which is taken on its own. A saved fleet knows it.
    covariates
        A file with the future values of the model's covariates, a row a step. Cycles need none.
        If it has the column of --by, each group takes its own rows.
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
    from sojourn.cli import fleets, inputs, outputs
    from sojourn.cli import forecast_tables as tables
    from sojourn.io.files import refuse_overwrite

    def predicted(hmm: Any, rows: Any, label: Any) -> tables.Tables:
        result = hmm.forecast(steps, rows, ahead(label), draws=draws, seed=seed, known_states=known_states)
        return tables.of_forecast(result, level, dict(zip(models.by, label, strict=True)))

    refuse_overwrite([output], [model, data, covariates], dash=True)
    with outputs.working():
        models = fleets.Models(model, by)
        table = inputs.read_for(models.spec, data, reading, by=models.by)
        ahead = models.rows_by_label(inputs.read_covariates(models.spec, covariates, reading, models.by))
        parts = models.for_each(table, predicted, "Forecasting", "could not be forecast")
    tables.write(tables.joined(list(parts.values())), output, json)
