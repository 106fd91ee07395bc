"""sojourn simulate."""

from pathlib import Path

from sojourn.cli.flags import NO_READING_FLAGS, ReadingFlags


def simulate(
    model: Path,
    /,
    *,
    length: int,
    sequences: int = 1,
    covariates: Path | None = None,
    start: str | None = None,
    seed: int | None = None,
    reading: ReadingFlags = NO_READING_FLAGS,
    output: Path | None = None,
    json: bool = False,
) -> None:
    """Simulate data with their true states, as CSV.

    Parameters
    ----------
    model
        A saved model, or a TOML file with a [parameters] table.
    length
        The steps in each sequence.
    sequences
        How many independent sequences.
    covariates
        A file with the model's covariates, a row a step.
    start
        The first time.
    seed
        The same seed gives the same data.
    output
        Write to this file instead of standard output.
    json
        One JSON object with a list for each column.
    """
    from sojourn.api.hmm import load_hmm
    from sojourn.cli import inputs, outputs
    from sojourn.io.files import refuse_overwrite
    from sojourn.model.likelihood.problem import SEQUENCE_MARK

    refuse_overwrite([output], [model, covariates], dash=True)
    hmm = load_hmm(model)
    first = None if start is None else inputs.number_or_text(start)
    with outputs.working():
        table = inputs.read_covariates(hmm._model.spec, covariates, reading)
        frame = hmm.simulate(length, sequences, table, first, seed)
    if column := frame.attrs.get(SEQUENCE_MARK):
        outputs.note(f"To fit these data, pass --sequence {column}.")
    outputs.write_table(frame, output, json)
