"""sojourn fit."""

from dataclasses import replace
from pathlib import Path

from sojourn.cli.flags import NO_MODEL_FLAGS, NO_READING_FLAGS, DataPath, ModelFlags, ReadingFlags
from sojourn.errors import SojournError

_ATTRIBUTES = "log_likelihood log_jacobian n_parameters n_observations aic bic converged reason parameters"


def fit(
    data: DataPath,
    /,
    *,
    model: ModelFlags = NO_MODEL_FLAGS,
    reading: ReadingFlags = NO_READING_FLAGS,
    by: list[str] | None = None,
    criterion: str | None = None,
    holdout: float | None = None,
    seed: int = 0,
    starts: int | None = None,
    start: Path | None = None,
    max_iterations: int = 2000,
    tolerance: float = 1e-6,
    standard_errors: bool = False,
    save: Path | None = None,
    report: Path | None = None,
    output: Path | None = None,
    scheduler: str | None = None,
    json: bool = False,
) -> None:
    """Fit a model by maximum likelihood, choose the number of states, and check the result.

    Parameters
    ----------
    data
        A text, workbook, Parquet, JSON, zip, Stata, SPSS, SAS or R file, or - for standard input.
    by
        Fit a model to each group that this column tells apart, such as a sensor. Repeat it for more columns.
    criterion
        Choose the states by aic, bic or icl alone. By default a bootstrap test decides between BIC and AIC.
    holdout
        Choose the states by the score of the last observations, held out: a share such as 0.2, or a number.
    seed
        For the random starts and the bootstrap.
    starts
        How many starts to draw from the data.
    start
        A saved model to start from, whose order of states is kept. Without --emission its settings are kept too.
        From a saved fleet, each group starts at its own model.
    max_iterations
        The most steps that one start may take.
    tolerance
        The gain in log-likelihood that counts as none.
    standard_errors
        Work them out even for a model so large that they may take minutes.
    save
        Write the best model, or with --by all groups' models, to this JSON file.
    report
        Write a report with figures to this HTML file.
    output
        With --by, write the table of all groups to this CSV file.
    scheduler
        With --by, the address of a Dask scheduler to run on, such as tcp://127.0.0.1:8786.
    json
        Print one JSON object instead of tables.
    """
    from sojourn.api.ranking import rank
    from sojourn.cli import fleets, inputs, outputs
    from sojourn.diagnostics.summaries.summary import is_too_large
    from sojourn.diagnostics.text import paragraphs
    from sojourn.estimation.maximum_likelihood import FitOptions
    from sojourn.io.files import refuse_overwrite
    from sojourn.model import file
    from sojourn.model.description import read_model
    from sojourn.model.fleet import is_fleet_file

    refuse_overwrite([save, report, output], [data, model.model, start])
    if start and not (model.emission or model.model):
        reading = inputs.read_as_before(reading, start)
    options = FitOptions(starts, None, max_iterations, tolerance)
    if by or (start and is_fleet_file(start)):
        _refuse(
            "does not go with --by, as it is for one series",
            criterion=criterion,
            holdout=holdout,
            report=report,
            standard_errors=standard_errors or None,
        )
        return fleets.fit(data, model, reading, by, seed, options, start, save, output, scheduler, json)
    _refuse("needs --by", output=output, scheduler=scheduler)
    options = replace(options, start=read_model(start) if start else None)
    with outputs.working():
        saved = options.start.spec if options.start else None
        specs, table = inputs.specs_and_data(model, data, reading, saved)
        amount = int(holdout) if holdout and holdout % 1 == 0 else holdout
        ranking = rank(specs, table, seed, options, amount, criterion)
        best = ranking.best
        if save:
            file.save(best._model, save, inputs.lasting(reading))
        summary, check = best.summary(standard_errors=standard_errors or None), best.check(seed=seed)
        if report:
            outputs.note(f"Wrote {best._report(report, seed, check, ranking._comparison)}.")
    if json:
        extra = {"states": len(best.states), "notes": summary.notes, "check": check, "table": ranking.table}
        errors = None if is_too_large(best._estimate) else best.standard_errors
        outputs.print_json(
            best, _ATTRIBUTES, standard_errors=errors, **extra, choice=ranking.reason, doubts=best.doubts
        )
    else:
        print(paragraphs(repr(ranking) if len(specs) > 1 or holdout else "", repr(summary), repr(check)))


def _refuse(reason: str, **flags: object) -> None:
    for name, value in flags.items():
        if value is not None:
            raise SojournError(f"--{name.replace('_', '-')} {reason}.")
