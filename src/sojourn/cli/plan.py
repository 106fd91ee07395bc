"""sojourn plan."""

from pathlib import Path
from typing import Any

from sojourn.cli.flags import NO_READING_FLAGS
from sojourn.errors import SojournError

_ATTRIBUTES = (
    "reachable solve length sequences distinctiveness interval first_guess limiting_block limiting_parameter best "
    "reason replications curve notes methods"
)


def plan(
    model: Path,
    /,
    *,
    rmse: list[str] | None = None,
    relative_rmse: list[str] | None = None,
    width: list[str] | None = None,
    decoding_accuracy: float | None = None,
    power: list[str] | None = None,
    solve: str | None = None,
    length: int | None = None,
    sequences: int | None = None,
    missing: float = 0.0,
    covariates: Path | None = None,
    estimator: str | None = None,
    max_length: int | None = None,
    max_sequences: int | None = None,
    replications: int | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    report: Path | None = None,
    json: bool = False,
) -> None:
    """Find by simulation how much data a model needs.

    Parameters
    ----------
    model
        A saved model, or a TOML file with a [parameters] table.
    rmse
        The most that the mean RMSE of every block of parameters may be. For one block, as transitions=0.05; repeat
        it for more.
    relative_rmse
        The same, as a share of the true values.
    width
        The same, for the width of 95% intervals.
    decoding_accuracy
        The least share of steps that must get their true state.
    power
        The least chance of detecting an effect, as y.mean:dose=0.8. Repeat it for more.
    solve
        length, sequences or distinctiveness. By default the length, or the sequences if the length is given.
    length
        The steps in each sequence.
    sequences
        How many independent sequences.
    missing
        The share of values that will be missing, such as 0.25.
    covariates
        A file with the model's covariates. Its rows are repeated as needed.
    estimator
        gibbs or maximum_likelihood. By default gibbs, if the model is conjugate.
    max_length
        Where the search ends; by default at about 100,000 steps in all.
    max_sequences
        Likewise.
    replications
        About how many to spend. By default up to 1,500, until the answer is known to about 7%.
    seed
        The same seed gives the same plan.
    scheduler
        The address of a Dask scheduler to run on.
    report
        Write the answer and the plot of its curve to this HTML file.
    json
        Print one JSON object instead of text.
    """
    from sojourn.api import plan as planner
    from sojourn.api.hmm import load_hmm
    from sojourn.cli import inputs, outputs
    from sojourn.cli.cluster import cluster
    from sojourn.io.files import refuse_overwrite

    refuse_overwrite([report], [model, covariates])
    hmm = load_hmm(model)
    wishes = {"rmse": rmse, "relative_rmse": relative_rmse, "width": width, "power": power}
    options: dict[str, Any] = {name: _wish(name, texts) for name, texts in wishes.items() if texts}
    options |= {"solve": solve, "length": length, "sequences": sequences, "missing": missing, "seed": seed}
    options |= {"max_length": max_length, "max_sequences": max_sequences, "replications": replications}
    options |= {"decoding_accuracy": decoding_accuracy, "estimator": estimator}
    with outputs.working(), cluster(scheduler) as client:
        table = inputs.read_covariates(hmm._model.spec, covariates, NO_READING_FLAGS)
        result = planner.plan(hmm, covariates=table, executor=client, **options)
        if report:
            result.report(report)
    if json:
        outputs.print_json(result, _ATTRIBUTES)
    else:
        print(repr(result))


def _wish(name: str, texts: list[str]) -> float | dict[str, float]:
    """One number, or numbers by key."""
    pairs = [text.rpartition("=") for text in texts]
    try:
        values = {key: float(number) for key, _, number in pairs}
    except ValueError:
        values = {}
    if len(values) < len(texts) or ("" in values and len(values) > 1):
        flag = "--" + name.replace("_", "-")
        raise SojournError(
            f"{flag} takes one number, or KEY=NUMBER once for each key, not {' and '.join(texts)}."
        )
    return values.get("", values)
