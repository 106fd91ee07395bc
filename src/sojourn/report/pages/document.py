"""The report on a fit or a posterior: what was found and whether to trust it, then figures and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sojourn.diagnostics.checks import Check
from sojourn.diagnostics.checks.dwell import dwell_curves
from sojourn.diagnostics.covariates import covariates
from sojourn.diagnostics.effects.curves import STATIONARY, effects_table
from sojourn.diagnostics.effects.subjects import variations
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.summaries.captions import typical_setting
from sojourn.diagnostics.summaries.posterior import posterior_summary
from sojourn.diagnostics.summaries.state_summaries import Rhythm, most_telling, rhythm
from sojourn.diagnostics.summaries.summary import is_too_large, summarise
from sojourn.diagnostics.text import counted, listed
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.model.parameterised import Parameterised
from sojourn.progress import announce, progress_bar
from sojourn.report.drawing import figures
from sojourn.report.drawing.panels import Panel, arrange
from sojourn.report.drawing.timeline import Timeline
from sojourn.report.pages import findings, page, printing
from sojourn.report.plots import chain, draws, effects, heat_maps, subjects
from sojourn.report.plots.distributions import histogram_panel, marginal_panels
from sojourn.report.plots.ranking import ranking_panel
from sojourn.report.plots.residuals import KINDS, residual_panels
from sojourn.report.plots.series import series_panels

# These keep the file small, whatever the model.
_MOST_COLUMNS, _MOST_TRACES = 6, 3
_MOST_PICTURES, _MOST_BYTES = 18, 450_000  # of one kind
_OPEN_ROWS, _OPEN_FINDINGS = 30, 6  # about a screenful; more are folded away
Blocks = Iterator[page.Block]


def _pictures(panels: Sequence[Panel]) -> Blocks:
    size = 0
    for done, panel in enumerate(panels):
        if done == _MOST_PICTURES or size > _MOST_BYTES:
            left = counted(len(panels) - done, "more figure")
            yield page.paragraph(f"Left out to keep this file small: {left} of this kind.", quiet=True)
            return
        picture = page.picture(arrange([panel]), panel.caption)
        size += len(picture)
        yield picture


def write_report(
    path: str | Path,
    inspection: Inspection,
    check: Check,
    rng: np.random.Generator,
    ranking: printing.PrintedRanking | None,
) -> Path:
    model, source = inspection.model, inspection.source
    columns = most_telling(inspection, inspection.chosen(None), _MOST_COLUMNS)
    assert source is not None
    cycle = rhythm(inspection) if _has_moves(model) else None
    ranking = ranking if ranking and len(ranking.table) > 1 else None
    parts = {
        "What was found": _found(inspection, columns, cycle, findings.verdict(source, check), ranking),
        "The classes" if model.spec.latent_classes else "The states": _states(inspection, columns),
        "What changes them" if covariates(model) else "When they occur": _effects(inspection, cycle),
        "Spread between subjects": _subjects(model) if model.layout.random.groupings else (),
        "Checks": _checks(inspection, columns, check, rng),
        "Models compared": _ranking(ranking) if ranking else (),
        "Estimates": _estimates(source),
    }
    sections = {}
    with progress_bar():
        for done, (name, blocks) in enumerate(parts.items()):
            announce("Writing the report", done / len(parts))
            sections[name] = list(blocks)
    return page.write(path, findings.title(inspection), findings.subtitle(inspection), sections)


def _has_moves(model: Parameterised) -> bool:
    return model.spec.states > 1 and not model.spec.latent_classes


def _found(
    inspection: Inspection,
    columns: list[Series],
    cycle: Rhythm | None,
    verdict: page.Block,
    ranking: printing.PrintedRanking | None,
) -> Blocks:
    tried = f" It is the best of {len(ranking.table)} models tried. {ranking.notes[0]}" if ranking else ""
    yield page.paragraph(findings.introduction(inspection) + tried)
    yield verdict
    yield findings.state_cards(inspection, cycle)
    yield page.paragraph(findings.key_to_cards(inspection), quiet=True)
    if not inspection.model.spec.latent_classes:
        yield _series(inspection, inspection.chosen(None))


def _large(panel: Panel, width: float, height: float) -> page.Block:
    return page.picture(arrange([panel], None, 1, width, height), panel.caption)


def _series(inspection: Inspection, columns: list[Series]) -> page.Block:
    line = Timeline.of(inspection.model.spec, inspection.steps)
    whole = slice(0, len(line.x))
    if len(columns) > _MOST_COLUMNS:
        panel = heat_maps.series_panel(inspection, columns, line, whole)
        return _large(panel, figures.WIDE, heat_maps.height_of(len(columns)))
    panels = series_panels(inspection, columns, line, whole, zoom=len(columns) <= 2)
    height = 2.5 if len(panels) <= 2 else 1.8
    wide, narrow = (arrange(panels, None, 1, width, height) for width in (figures.WIDE, figures.HALF))
    return page.picture(wide, " ".join(dict.fromkeys(panel.caption for panel in panels)), narrow)


def _states(inspection: Inspection, columns: list[Series]) -> Blocks:
    states, every = inspection.model.spec.states, inspection.chosen(None)
    if len(every) > len(columns):
        height = heat_maps.height_of(states, heat_maps.STATE_ROW)
        yield _large(heat_maps.means_panel(inspection, every), figures.WIDE, height)
        said = f"The other figures show the {len(columns)} of {len(every):,} columns that tell most about the states."
        yield page.paragraph(said, quiet=True)
    yield from _pictures([histogram_panel(inspection, series) for series in columns])
    if _has_moves(inspection.model) and states > chain.MOST_IN_GRAPH:
        yield _large(heat_maps.matrix_panel(inspection), figures.WIDE, heat_maps.MATRIX_SIZE[1])
    elif _has_moves(inspection.model):
        yield from _pictures([chain.graph_panel(inspection)])


def _effects(inspection: Inspection, cycle: Rhythm | None) -> Blocks:
    model, panels = inspection.model, []
    if isinstance(inspection.source, Estimate) and is_too_large(inspection.source):
        inspection = replace(inspection, source=None)  # so the curves have no bands
    for name, covariate in covariates(model).items():
        try:
            table = effects_table(inspection, name)
        except SojournError as error:  # as of factor(day % 7), which has no value between the days
            yield page.paragraph(f"The effect of {name} is not drawn over its range. {error}", quiet=True)
            continue
        if covariate.period and len(stationary := table[table.parameter == STATIONARY]):
            panels.append(effects.profile_panel(model.spec, covariate, stationary))
        panels += effects.effect_panels(model, covariate, table)
    follows_cycle = any(item.cycles for item in covariates(model, *model.layout.chain.blocks).values())
    if cycle is not None and not follows_cycle:
        panels.insert(0, effects.rhythm_panel(model.spec, cycle))
    if len(covariates(model)) > 1:
        held = typical_setting(model.layout, model.layout.blocks.values())
        yield page.paragraph(f"Each figure varies one covariate, and holds the others at {held}.")
    yield from _pictures(panels)


def _subjects(model: Parameterised) -> Blocks:
    varying = variations(model)
    yield page.paragraph(
        f"Each {listed(model.layout.random.groupings)} has its own version of the model. The rest of "
        "this report describes the data as a whole, or a typical one."
    )
    if held := typical_setting(model.layout, model.layout.blocks.values()):
        yield page.paragraph(f"These figures are for {held}.", quiet=True)
    yield from _pictures(subjects.subject_panels(model, varying))
    spread = subjects.subject_table(model, varying)
    yield _folded_if_long("The spread in numbers", page.table(spread), len(spread))


def _checks(inspection: Inspection, columns: list[Series], check: Check, rng: np.random.Generator) -> Blocks:
    spec = inspection.model.spec
    given = "" if spec.latent_classes else ", given those before it"
    yield page.paragraph(
        f"A residual says how surprising a value was{given}. If the model is right, residuals "
        "look like independent draws from a bell curve, and simulated data look like the real data."
    )
    yield from _findings(check)
    if _has_moves(inspection.model):
        stays = list(_pictures(chain.dwell_panels(spec, dwell_curves(inspection, rng))))
        yield from stays if len(stays) == 1 else [page.folded("The lengths of visits to each state", stays)]
    few = len(columns) <= 2
    panels = marginal_panels(inspection, columns, rng)
    kinds = KINDS if few else ("qq", "autocorrelation")
    if spec.latent_classes:  # whose rows have no order
        kinds = ("histogram", "qq") if few else ("qq",)
    panels += residual_panels(inspection, columns, kinds, rng)
    pictures = list(_pictures(panels))
    yield from pictures if few else [page.folded("Simulations and residuals for each column", pictures)]
    if isinstance(inspection.source, Sampled):
        yield page.paragraph("The parameters on which the sampler's chains agree least:")
        for entry in draws.least_converged(draws.entries(inspection.source), _MOST_TRACES):
            yield from _pictures([entry.trace, entry.density])


def _findings(check: Check) -> Blocks:
    """Failures first, and the end of a long list folded away."""
    ordered = sorted(check.brief, key=lambda item: item.passed)
    cut = len(ordered) if len(ordered) <= _OPEN_FINDINGS + 2 else _OPEN_FINDINGS
    yield printing.findings(ordered[:cut])
    if rest := ordered[cut:]:
        passed = sum(item.passed for item in rest)
        yield page.folded(f"{len(rest)} more checks, of which {passed} passed", [printing.findings(rest)])


def _ranking(ranking: printing.PrintedRanking) -> Blocks:
    yield from printing.ranking(ranking)
    yield from _pictures([ranking_panel(ranking.table)])


def _estimates(source: Estimate | Sampled) -> Blocks:
    summary = posterior_summary(source) if isinstance(source, Sampled) else summarise(source)
    yield from printing.overview(summary.heading, summary.states, summary.notes)
    shown = summary._printed
    caption = "Each estimated parameter with its 95% interval, from lower to upper." * ("lower" in shown)
    table, rows = printing.parameters(shown, caption), len(shown)
    yield _folded_if_long(f"All {rows:,} estimates", table, rows)


def _folded_if_long(title: str, table: page.Block, rows: int) -> page.Block:
    return table if rows <= _OPEN_ROWS else page.folded(title, [table])
