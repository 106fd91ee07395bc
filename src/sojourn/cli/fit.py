"""sojourn fit."""

from pathlib import Path

from sojourn.cli.flags import NO_MODEL_FLAGS, NO_READING_FLAGS, DataPath, ModelFlags, ReadingFlags

_ATTRIBUTES = "log_likelihood log_jacobian n_parameters n_observations aic bic converged reason parameters"


def fit(
    data: DataPath,
    /,
    *,
    model: ModelFlags = NO_MODEL_FLAGS,
    reading: ReadingFlags = NO_READING_FLAGS,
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
    json: bool = False,
) -> None:
    """Fit a model by maximum likelihood, choose the number of states, and check the result.

    Parameters
    ----------
    data
        A text, workbook, Parquet, JSON, zip, Stata, SPSS, SAS or R file, or - for standard input.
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
    max_iterations
        The most steps that one start may take.
    tolerance
        The gain in log-likelihood that counts as none.
    standard_errors
        Work them out even for a model so large that they may take minutes.
    save
        Write the best model to this JSON file.
    report
        Write a report with figures to this HTML file.
    json
        Print one JSON object instead of tables.
    """
    from sojourn.api.ranking import rank
    from sojourn.cli import inputs, outputs
    from sojourn.diagnostics.summaries.summary import is_too_large
    from sojourn.diagnostics.text import paragraphs
    from sojourn.estimation.maximum_likelihood import FitOptions
    from sojourn.io.files import refuse_overwrite
    from sojourn.model import file
    from sojourn.model.description import read_model

    refuse_overwrite([save, report], [data, model.model, start])
    options = FitOptions(starts, read_model(start) if start else None, max_iterations, tolerance)
    with outputs.working():
        if start and not (model.emission or model.model):
            reading = inputs.read_as_before(reading, start)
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
