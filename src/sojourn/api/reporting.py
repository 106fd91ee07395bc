"""Writing the report of a fit or a posterior."""

from pathlib import Path

from sojourn.api.arguments import generator
from sojourn.api.queries import Queries
from sojourn.arrays import Seed
from sojourn.diagnostics.checks import Check
from sojourn.io.files import refuse_overwrite
from sojourn.report.pages import page
from sojourn.report.pages.document import Report
from sojourn.report.pages.printing import PrintedRanking


def write_report(
    result: Queries,
    path: str | Path,
    seed: Seed,
    check: Check | None = None,
    ranking: PrintedRanking | None = None,
) -> Path:
    """`check` spares the work of checking again."""
    refuse_overwrite([path], [])
    check = result.check(seed=seed) if check is None else check
    return page.write(path, Report(result._inspection, check, generator(seed), ranking).html())
