"""--by: a table's groups, each taken on its own."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

from sojourn.api.fit_each import fit_each
from sojourn.api.hmm import HMM, load_fleet, load_hmm
from sojourn.api.tracker import Tracked
from sojourn.cli import inputs, outputs
from sojourn.cli.cluster import cluster
from sojourn.cli.flags import ModelFlags, ReadingFlags
from sojourn.diagnostics.summaries.fleet import by_reason, fleet_text, gathered, unlabelled
from sojourn.errors import SojournError, failure_text, warn
from sojourn.estimation.maximum_likelihood import FitOptions
from sojourn.model import fleet
from sojourn.model.description import read_model
from sojourn.model.fleet import GroupModels
from sojourn.progress import announce
from sojourn.timegrid.rows import NOTES
from sojourn.timegrid.tables.groups import Label, group_columns, grouped

Result = TypeVar("Result")


class Models:
    """What a command's MODEL holds: a fleet, or one model, which with --by serves every group."""

    def __init__(self, path: Path, by: list[str] | None) -> None:
        self._held = load_fleet(path) if fleet.is_fleet_file(path) else load_hmm(path)._model
        self.by = _columns(by, self._held)
        self.spec = self._held.spec

    def tracked(self) -> Tracked:
        held = self._held
        return held if isinstance(held, GroupModels) else fleet.for_all_groups(held, self.by)

    def for_each(
        self, table: pd.DataFrame, job: Callable[[HMM, pd.DataFrame, Label], Result], task: str, verdict: str
    ) -> dict[Label, Result]:
        """The results of the groups that have one, with a warning of the others. Without groups, the whole table's."""
        held = self._held
        if not isinstance(held, GroupModels) and not self.by:
            return {(): job(HMM(held), table, ())}
        groups, results, failures = grouped(table, self.by), {}, {}
        for done, (label, rows) in enumerate(groups):
            announce(task, done / len(groups.rows))
            try:
                model = held.model_of(label) if isinstance(held, GroupModels) else held
                results[label] = job(HMM(model), rows, label)
            except Exception as error:
                failures[label] = failure_text(error)
        if not results:
            raise SojournError(*gathered(failures, len(failures), verdict))
        warn(by_reason(failures, verdict) + unlabelled(groups, "Passed over"))
        return results

    def rows_by_label(self, table: pd.DataFrame | None) -> Callable[[Label], pd.DataFrame | None]:
        """Gives a group its own rows of a table; all of them, if that does not tell the groups apart."""
        if table is None or not (names := tuple(name for name in self.by if name in table)):
            return lambda _: table
        parts = dict(grouped(table, names))
        find = fleet.label_finder(parts)

        def rows(label: Label) -> pd.DataFrame:
            if (own := find(tuple(label[self.by.index(name)] for name in names))) is None:
                raise SojournError("--covariates has no rows for it.")
            return parts[own]

        return rows


def _columns(by: list[str] | None, held: Tracked | None) -> tuple[str, ...]:
    if not isinstance(held, GroupModels):
        return group_columns(by) if by else ()
    if by:
        held.check_columns(group_columns(by))
    return held.by


def fit(
    data: str,
    model: ModelFlags,
    reading: ReadingFlags,
    by: list[str] | None,
    seed: int,
    options: FitOptions,
    start: Path | None,
    save: Path | None,
    output: Path | None,
    scheduler: str | None,
    json: bool,
) -> None:
    """`sojourn fit --by`."""
    with outputs.working():
        earlier = fleet.load(start) if start and fleet.is_fleet_file(start) else None
        common = read_model(start) if start and not earlier else None
        columns = _columns(by, earlier)
        saved = earlier.written if earlier else common.spec if common else None
        (spec, *others), table = inputs.specs_and_data(model, data, reading, saved, columns)
        if others:
            raise SojournError(
                "With --by, give one number of states, such as --states 3. To choose it, fit a few groups singly, "
                "with --where."
            )
        if NOTES in table.attrs:
            outputs.note(table.attrs[NOTES])
        with cluster(scheduler) as client:
            result = fit_each(spec, table, columns, seed, replace(options, start=common), earlier, client)
        if save:
            fleet.save(result._models, save, inputs.lasting(reading))
    failures = pd.DataFrame(
        [(*label, reason) for label, reason in result._models.failures.items()], columns=[*columns, "failure"]
    )
    fitted = result.table.reset_index(allow_duplicates=True)
    if output:
        outputs.write_table(
            pd.concat([fitted.convert_dtypes(), failures.convert_dtypes()]), output, as_json=False
        )
    if json:
        outputs.print_json(result, "", table=fitted, failures=failures)
    else:
        print(fleet_text(result._models, result._table, is_whole=output is None))
