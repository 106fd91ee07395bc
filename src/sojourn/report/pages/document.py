"""The report on a fit or a posterior: what was found and whether to trust it, then figures and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.diagnostics.checks import Check
from sojourn.diagnostics.checks.dwell import dwell_curves
from sojourn.diagnostics.covariates import covariates
from sojourn.diagnostics.effects.curves import STATIONARY, effects_table
from sojourn.diagnostics.effects.subjects import variations
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.summaries.captions import typical_setting
from sojourn.diagnostics.summaries.posterior import posterior_summary
from sojourn.diagnostics.summaries.state_summaries import Rhythm, rhythm
from sojourn.diagnostics.summaries.summary import summarise
from sojourn.diagnostics.text import counted, listed
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.progress import announce
from sojourn.report.drawing import figures
from sojourn.report.drawing.panels import Panel, arrange
from sojourn.report.drawing.timeline import Timeline
from sojourn.report.pages import findings, page, printing
from sojourn.report.plots import chain, draws, effects, subjects
from sojourn.report.plots.distributions import histogram_panels, marginal_panels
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
            yield page.Text(f"Left out to keep this file small: {left} of this kind.", quiet=True)
            return
        picture = page.Picture.of(arrange([panel]), panel.caption)
        size += len(picture.source)
        yield picture


@dataclass(frozen=True)
class Report:
    inspection: Inspection
    check: Check
    rng: np.random.Generator
    ranking: printing.PrintedRanking | None = None

    def html(self) -> str:
        parts = {
            "What was found": self._found,
            "The classes" if self.inspection.model.spec.latent_classes else "The states": self._states,
            "What changes them" if covariates(self.inspection.model) else "When they occur": self._effects,
            "Spread between subjects": self._subjects,
            "Checks": self._checks,
            "Models compared": self._ranking,
            "Estimates": self._estimates,
        }
        sections = {}
        for done, (name, blocks) in enumerate(parts.items()):
            announce("Writing the report", done / len(parts))
            sections[name] = list(blocks())
        return page.document(findings.title(self.inspection), findings.subtitle(self.inspection), sections)

    @cached_property
    def _columns(self) -> list[Series]:
        return self.inspection.chosen(None)[:_MOST_COLUMNS]

    @cached_property
    def _rhythm(self) -> Rhythm | None:
        return rhythm(self.inspection) if self._has_moves else None

    @property
    def _has_moves(self) -> bool:
        return self.inspection.model.spec.states > 1 and not self.inspection.model.spec.latent_classes

    @property
    def _source(self) -> Estimate | Sampled:
        assert self.inspection.source is not None
        return self.inspection.source

    def _found(self) -> Blocks:
        inspection, tried = self.inspection, ""
        if self.ranking is not None and len(self.ranking.table) > 1:
            tried = f" It is the best of {len(self.ranking.table)} models tried. {self.ranking.notes[0]}"
        yield page.Text(findings.introduction(inspection) + tried)
        yield findings.verdict(self._source, self.check)
        yield findings.state_cards(inspection, self._rhythm)
        yield page.Text(findings.key_to_cards(inspection), quiet=True)
        if not inspection.model.spec.latent_classes:
            yield self._series()
        if (count := len(inspection.columns)) > _MOST_COLUMNS:
            yield page.Text(f"The figures show the first {_MOST_COLUMNS} of {count} columns.", quiet=True)

    def _series(self) -> page.Picture:
        line, few = Timeline.of(self.inspection.model.spec, self.inspection.steps), len(self._columns) <= 2
        panels = series_panels(self.inspection, self._columns, line, slice(0, len(line.x)), zoom=few)
        wide, narrow = (
            arrange(panels, None, 1, width, 2.5 if len(panels) <= 2 else 1.8)
            for width in (figures.WIDE, figures.HALF)
        )
        return page.Picture.of(wide, " ".join(dict.fromkeys(panel.caption for panel in panels)), narrow)

    def _states(self) -> Blocks:
        inspection, spec = self.inspection, self.inspection.model.spec
        yield from _pictures(histogram_panels(inspection, self._columns))
        if self._has_moves:
            graph = chain.graph_panel(spec, inspection.usual_matrix, inspection.moves_are_averaged)
            yield from _pictures([graph])

    def _effects(self) -> Blocks:
        inspection, model, panels = self.inspection, self.inspection.model, []
        for name, covariate in covariates(model).items():
            try:
                table = effects_table(inspection, name)
            except SojournError as error:  # as of factor(day % 7), which has no value between the days
                yield page.Text(f"The effect of {name} is not drawn over its range. {error}", quiet=True)
                continue
            if covariate.period and len(stationary := table[table.parameter == STATIONARY]):
                panels.append(effects.profile_panel(model.spec, covariate, stationary))
            panels += effects.effect_panels(model, covariate, table)
        follows_cycle = any(item.cycles for item in covariates(model, *model.layout.chain.blocks).values())
        if self._rhythm is not None and not follows_cycle:
            panels.insert(0, effects.rhythm_panel(model.spec, self._rhythm))
        if len(covariates(model)) > 1:
            held = typical_setting(model.layout, model.layout.blocks.values())
            yield page.Text(f"Each figure varies one covariate, and holds the others at {held}.")
        yield from _pictures(panels)

    def _subjects(self) -> Blocks:
        model = self.inspection.model
        if model.layout.random.groupings:
            varying = variations(model)
            yield page.Text(
                f"Each {listed(model.layout.random.groupings)} has its own version of the model. The rest of "
                "this report describes the data as a whole, or a typical one."
            )
            if held := typical_setting(model.layout, model.layout.blocks.values()):
                yield page.Text(f"These figures are for {held}.", quiet=True)
            yield from _pictures(subjects.subject_panels(model, varying))
            yield _folded_if_long("The spread in numbers", page.Table(subjects.subject_table(model, varying)))

    def _checks(self) -> Blocks:
        inspection, spec = self.inspection, self.inspection.model.spec
        given = "" if spec.latent_classes else ", given those before it"
        yield page.Text(
            f"A residual says how surprising a value was{given}. If the model is right, residuals "
            "look like independent draws from a bell curve, and simulated data look like the real data."
        )
        yield from self._findings()
        if self._has_moves:
            yield from _pictures(chain.dwell_panels(spec, dwell_curves(inspection, self.rng)))
        few = len(self._columns) <= 2
        panels = marginal_panels(inspection, self._columns, self.rng)
        kinds = KINDS if few else ("qq", "autocorrelation")
        if spec.latent_classes:  # whose rows have no order
            kinds = ("histogram", "qq") if few else ("qq",)
        panels += residual_panels(inspection, self._columns, kinds, self.rng)
        pictures = list(_pictures(panels))
        yield from pictures if few else [page.Folded("Simulations and residuals for each column", pictures)]
        if isinstance(inspection.source, Sampled):
            yield page.Text("The parameters on which the sampler's chains agree least:")
            for entry in draws.least_converged(draws.entries(inspection.source), _MOST_TRACES):
                yield from _pictures([entry.trace, entry.density])

    def _findings(self) -> Blocks:
        """Failures first, and the end of a long list folded away."""
        ordered = sorted(self.check.brief, key=lambda item: item.passed)
        cut = len(ordered) if len(ordered) <= _OPEN_FINDINGS + 2 else _OPEN_FINDINGS
        yield printing.findings(ordered[:cut])
        if rest := ordered[cut:]:
            passed = sum(item.passed for item in rest)
            yield page.Folded(f"{len(rest)} more checks, of which {passed} passed", [printing.findings(rest)])

    def _ranking(self) -> Blocks:
        if self.ranking is not None and len(self.ranking.table) > 1:
            yield from printing.ranking(self.ranking)
            yield from _pictures([ranking_panel(self.ranking.table)])

    def _estimates(self) -> Blocks:
        source = self._source
        summary = posterior_summary(source) if isinstance(source, Sampled) else summarise(source)
        yield from printing.overview(summary.heading, summary.states, summary.notes)
        caption = "Each estimated parameter with its 95% interval, from lower to upper."
        table = printing.parameters(summary.parameters, caption)
        yield _folded_if_long(f"All {len(summary.parameters):,} estimates", table)


def _folded_if_long(title: str, table: page.Table) -> page.Block:
    return table if len(table.frame) <= _OPEN_ROWS else page.Folded(title, [table])
