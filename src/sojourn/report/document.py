"""The report on a fit or a posterior: what was found and whether to trust it, then figures and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.diagnostics import portraits
from sojourn.diagnostics.checks import Check
from sojourn.diagnostics.covariates import covariates
from sojourn.diagnostics.dwell import dwell_curves
from sojourn.diagnostics.effects import STATIONARY, effects_table
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.posterior import doubts, posterior_summary
from sojourn.diagnostics.subjects import variations
from sojourn.diagnostics.summary import Summary, summarise
from sojourn.estimation.estimate import Estimate
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.progress import announce
from sojourn.report import chain, draws, effects, figures, findings, page, printing, subjects, words
from sojourn.report.distributions import histogram_panels, marginal_panels
from sojourn.report.panels import Panel, arrange
from sojourn.report.ranking import ranking_panel
from sojourn.report.residuals import KINDS, residual_panels
from sojourn.report.series import series_panels
from sojourn.report.timeline import Timeline

# These keep the file small, whatever the model.
_MOST_COLUMNS, _MOST_EFFECTS, _MOST_SPREADS, _MOST_TRACES = 6, 14, 6, 3
_OPEN_ROWS = 30
_SERIES_HEIGHT = 2.5
Blocks = Iterator[page.Block]


def _pictures(panels: Sequence[Panel], most: int | None = None, method: str = "") -> Blocks:
    for panel in panels[:most]:
        yield page.Picture.of(arrange([panel]), panel.caption)
    if most is not None and len(panels) > most:
        yield page.Text(
            f"{len(panels) - most} more such figures are left out; {method} draws them.", quiet=True
        )


@dataclass(frozen=True)
class Report:
    inspection: Inspection
    check: Check
    rng: np.random.Generator
    ranking: printing.Comparison | None = None

    def html(self) -> str:
        parts = {
            "What was found": self._found,
            "The states": self._states,
            "What changes them" if covariates(self.inspection.model) else "When they occur": self._effects,
            "Spread between subjects": self._subjects,
            "Checks": self._checks,
            "Models compared": self._ranking,
            "Estimates": self._estimates,
        }
        sections = []
        for done, (name, blocks) in enumerate(parts.items()):
            announce("Writing the report", done / len(parts))
            sections.append(page.Section(name, list(blocks())))
        return page.document(findings.title(self.inspection), findings.subtitle(self.inspection), sections)

    @cached_property
    def _columns(self) -> list[Series]:
        return self.inspection.chosen(None)[:_MOST_COLUMNS]

    @cached_property
    def _rhythm(self) -> portraits.Rhythm | None:
        return portraits.rhythm(self.inspection) if self.inspection.model.spec.states > 1 else None

    @cached_property
    def _summary(self) -> Summary:
        source = self.inspection.source
        assert source is not None
        return posterior_summary(source) if isinstance(source, Sampled) else summarise(source)

    def _verdict(self) -> page.Verdict:
        source = self.inspection.source
        if isinstance(source, Sampled) and (reasons := doubts(source)):
            return page.Verdict(False, "Do not rely on this yet.", " ".join(reasons))
        if isinstance(source, Estimate) and not source.converged:
            return page.Verdict(
                False, "Do not rely on this yet.", f"The fit did not converge: {source.reason}."
            )
        if not self.check.passed:
            return page.Verdict(False, "Use it with care.", self.check.verdict)
        return page.Verdict(True, "No reason for doubt was found.", "The estimation converged, and the model passes every check.")

    def _found(self) -> Blocks:
        inspection = self.inspection
        yield page.Text(findings.introduction(inspection))
        yield findings.state_cards(inspection, self._rhythm)
        yield self._verdict()
        if self.ranking is not None and len(self.ranking.table) > 1:
            yield page.Text(f"This is the best of {len(self.ranking.table)} models tried. {self.ranking.notes[0]}")
        line = Timeline.of(inspection.model.spec, inspection.steps)
        for position, series in enumerate(self._columns):
            panels = series_panels(inspection, [series], line, slice(0, len(line.x)), zoom=position == 0)
            wide, narrow = (
                arrange(panels, None, 1, width, _SERIES_HEIGHT) for width in (figures.WIDE, figures.HALF)
            )
            yield page.Picture.of(wide, " ".join(panel.caption for panel in panels), narrow)
        if (count := len(inspection.columns)) > _MOST_COLUMNS:
            yield page.Text(f"The figures show the first {_MOST_COLUMNS} of {count} columns.", quiet=True)

    def _states(self) -> Blocks:
        inspection, spec = self.inspection, self.inspection.model.spec
        yield from _pictures(histogram_panels(inspection, self._columns))
        if spec.states > 1:
            yield from _pictures([chain.graph_panel(spec, inspection.usual_matrix)])

    def _effects(self) -> Blocks:
        inspection, model, panels = self.inspection, self.inspection.model, []
        for name, covariate in covariates(model).items():
            table = effects_table(inspection, name)
            if covariate.period and (table.parameter == STATIONARY).any():
                panels.append(
                    effects.profile_panel(model.spec, covariate, table[table.parameter == STATIONARY])
                )
            panels += effects.effect_panels(model.spec, covariate, table)
        follows_cycle = any(item.cycles and "transitions" in item.keys for item in covariates(model).values())
        if self._rhythm is not None and not follows_cycle:
            panels.insert(0, effects.rhythm_panel(model.spec, self._rhythm))
        if len(covariates(model)) > 1:
            yield page.Text(
                "Each figure varies one covariate, and holds the others at their mean or first level."
            )
        yield from _pictures(panels, _MOST_EFFECTS, "plot.effects")

    def _subjects(self) -> Blocks:
        model = self.inspection.model
        if model.layout.random.groupings:
            spread = variations(model)
            yield page.Text(
                f"Each {words.listed(model.layout.random.groupings)} has its own version of the model. The rest of "
                "this report describes the data as a whole, or a typical one."
            )
            yield from _pictures(subjects.subject_panels(model, spread), _MOST_SPREADS, "plot.subjects")
            yield _folded_if_long("The spread in numbers", page.Table(subjects.subject_table(model, spread)))

    def _checks(self) -> Blocks:
        inspection, spec = self.inspection, self.inspection.model.spec
        yield page.Text(
            "A residual says how surprising a value was, given those before it. If the model is right, residuals "
            "look like independent draws from a bell curve, and simulated data look like the real data."
        )
        yield from self._findings()
        yield from _pictures(marginal_panels(inspection, self._columns, self.rng))
        if spec.states > 1:
            yield from _pictures(
                [chain.dwell_panel(spec, dict(enumerate(dwell_curves(inspection, self.rng))))]
            )
        kinds = KINDS if len(self._columns) <= 2 else ("qq", "autocorrelation")
        yield from _pictures(residual_panels(inspection, self._columns, kinds, self.rng))
        if isinstance(inspection.source, Sampled):
            yield page.Text("The parameters on which the sampler's chains agree least:")
            for entry in draws.least_converged(draws.entries(inspection.source), _MOST_TRACES):
                yield from _pictures([entry.trace, entry.density])

    def _findings(self) -> Blocks:
        """Failures first, and many passes folded away."""
        failed, passed = (
            [item for item in self.check.findings if item.passed == good] for good in (False, True)
        )
        if len(passed) <= 6:
            yield printing.findings(failed + passed)
        else:
            yield printing.findings(failed)
            yield page.Folded(f"{len(passed)} checks passed", [printing.findings(passed)])

    def _ranking(self) -> Blocks:
        if self.ranking is not None and len(self.ranking.table) > 1:
            yield from printing.ranking(self.ranking)
            yield from _pictures([ranking_panel(self.ranking.table)])

    def _estimates(self) -> Blocks:
        yield from printing.overview(self._summary.heading, self._summary.states, self._summary.notes)
        yield _folded_if_long(
            f"All {len(self._summary.parameters):,} estimates", printing.parameters(self._summary.parameters)
        )


def _folded_if_long(title: str, table: page.Table) -> page.Block:
    return table if len(table.frame) <= _OPEN_ROWS else page.Folded(title, [table])
