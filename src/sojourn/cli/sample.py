"""sojourn sample."""

from pathlib import Path

from sojourn.cli.flags import NO_MODEL_FLAGS, NO_READING_FLAGS, DataPath, ModelFlags, ReadingFlags
from sojourn.errors import SojournError


def sample(
    data: DataPath,
    /,
    *,
    model: ModelFlags = NO_MODEL_FLAGS,
    reading: ReadingFlags = NO_READING_FLAGS,
    draws: int = 3000,
    burn_in: int = 1000,
    chains: int = 4,
    priors: Path | None = None,
    seed: int = 0,
    save: Path | None = None,
    output: Path | None = None,
    report: Path | None = None,
    json: bool = False,
) -> None:
    """Sample the posterior of a model, and check the result. Ctrl-C keeps the draws so far.

    Parameters
    ----------
    data
        A text, workbook, Parquet, JSON, zip, Stata, SPSS, SAS or R file, or - for standard input.
    draws
        How many draws each chain keeps.
    burn_in
        How many each discards first.
    chains
        How many chains to run.
    priors
        A TOML file of priors by parameter key, with lines such as "y.mean" = {mean = 0, sd = 10}.
    seed
        For the starts and the draws.
    save
        Write the model at the posterior mean to this JSON file.
    output
        Write the draws to this CSV file.
    report
        Write a report with figures to this HTML file.
    json
        Print one JSON object instead of tables.
    """
    from sojourn.api import posterior as api
    from sojourn.cli import inputs, outputs
    from sojourn.diagnostics.summaries.posterior import draws_table, posterior_text
    from sojourn.diagnostics.text import paragraphs
    from sojourn.estimation.mcmc.priors.given import from_tables
    from sojourn.io.files import refuse_overwrite
    from sojourn.model.description import read_toml

    refuse_overwrite([save, output, report], [data, model.model, priors])
    given = from_tables(read_toml(priors)) if priors else None
    with outputs.working():
        (spec, *others), table = inputs.specs_and_data(model, data, reading)
        if others:
            raise SojournError(
                "Give one number of states, such as --states 3. sojourn fit can help to choose it."
            )
        posterior = api.sample(spec, table, draws, burn_in, chains, given, seed)
        if save:
            posterior.save(save)
        if output:
            outputs.write_table(draws_table(posterior._sampled), output, as_json=False)
        check = posterior.check(seed=seed)
        if report:
            outputs.note(f"Wrote {posterior._report(report, seed, check)}.")
    if json:
        extra = {
            "states": len(posterior.states),
            "summary": posterior.summary().reset_index(),
            "check": check,
        }
        outputs.print_json(posterior, "parameters converged interrupted n_observations notes", **extra)
    else:
        print(paragraphs(posterior_text(posterior._sampled, parameters=True), repr(check)))
    if posterior.interrupted:
        raise KeyboardInterrupt  # for the exit code, and so that a shell's loop can stop
