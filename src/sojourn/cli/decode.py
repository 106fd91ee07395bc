"""sojourn decode."""

from pathlib import Path
from typing import Annotated, Any, cast

from cyclopts import Parameter

from sojourn.cli.flags import NO_READING_FLAGS, DataPath, ReadingFlags


def decode(
    model: Path,
    data: DataPath,
    /,
    *,
    by: list[str] | None = None,
    reading: ReadingFlags = NO_READING_FLAGS,
    method: str = "viterbi",
    known_states: Annotated[bool | None, Parameter(negative="--no-known-states")] = None,
    output: Path | None = None,
    json: bool = False,
) -> None:
    """Give each row its state, and the probability of every state, as CSV.

    Parameters
    ----------
    model
        A saved model or fleet.
    data
        A text, workbook, Parquet, JSON, zip, Stata, SPSS, SAS or R file, or - for standard input.
    by
        The column that tells groups apart, each of which is taken on its own. A saved fleet knows it.
    method
        viterbi for the most probable path, or local for the most probable state of each step.
    known_states
        Whether to use the data's known states. It must be said if they hold any.
    output
        Write to this file instead of standard output.
    json
        One JSON object with a list for each column.
    """
    import pandas as pd

    from sojourn.api.hmm import HMM
    from sojourn.cli import fleets, inputs, outputs
    from sojourn.io.files import refuse_overwrite
    from sojourn.model.likelihood.problem import steps_of

    def decoded(hmm: HMM, rows: pd.DataFrame, _label: object) -> pd.DataFrame:
        steps = steps_of(hmm._model.spec, rows)
        # The library refuses an unknown method, and suggests the nearest.
        states = hmm.decode(steps, method=cast(Any, method), known_states=known_states)
        probabilities = hmm.smoothed(steps, known_states=known_states).add_prefix("probability_").round(6)
        return pd.concat([states, probabilities], axis=1)

    refuse_overwrite([output], [model, data], dash=True)
    with outputs.working():
        models = fleets.Models(model, by)
        table = inputs.read_for(models.spec, data, reading, by=models.by)
        found = pd.concat(models.for_each(table, decoded, "Decoding", "could not be decoded").values())
    # As labels, the states stay whole numbers beside the empty cells of a failed group.
    found = found.assign(state=pd.Categorical(found.state, models.spec.labels)).reindex(table.index)
    table = table.rename(columns={"state": "given_state"})
    outputs.write_table(pd.concat([table, found], axis=1), output, json)
