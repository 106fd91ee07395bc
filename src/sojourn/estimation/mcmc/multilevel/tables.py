"""A multilevel posterior as the sites and cases of `sojourn.kernels.multilevel`."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sojourn.arrays import Array
from sojourn.estimation.mcmc.posterior.joint import JointPosterior
from sojourn.estimation.mcmc.priors import distributions
from sojourn.estimation.mcmc.priors.defaults import DefaultPriors
from sojourn.estimation.mcmc.priors.prior import PriorFactor, as_functions
from sojourn.families.links import LOG
from sojourn.families.priors import Conjugacy
from sojourn.formulas.design import distinct_rows
from sojourn.kernels.multilevel.ffbs import Cases
from sojourn.kernels.multilevel.sites import NORMAL, PENALTY, POISSON, SOFTMAX, STATIONARY, Sites, SparseRows
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.predictor import Predictor

_WIDEST = 1e5  # a range of more sds than this would cost sums of squares their digits


def has_tables(joint: JointPosterior) -> bool:
    """Whether paths reduce each sequence to a few sums, and all effects are independent."""
    problem, random = joint.problem, joint.problem.layout.random
    possible = np.isfinite(problem.layout.chain.block.constant[..., 0])
    return (
        bool(random.groupings)
        and not (random.smooth_keys or any(item.correlated for item in random.groupings.values()))
        and problem.layout.chain.is_multinomial_logit
        and not (len(problem.steps.omitted) or problem.spec.silent)
        and (problem.chain.start is not None or connected_components(possible, connection="strong")[0] == 1)
        and all(map(_has_sums, problem.emissions))
        and all(getattr(item.block.link, "pinned", None) is None for item in problem.predictors.values())
        and all(design is not None for design in sequence_designs(problem).values())
    )


def _has_sums(emission: Emission) -> bool:
    family = emission.family
    if family.conjugacy is not Conjugacy.NORMAL:
        return family.conjugacy is not None
    defaults = DefaultPriors(emission.blocks[0], emission)
    return not family.ar and bool(defaults.ranges[0] < _WIDEST * defaults.noise[0])


def sequence_designs(problem: Problem) -> dict[str, Array | None]:
    """By block, (sequences, design columns); None if a term varies within a sequence."""
    # Where cases are steps, the unscored ones hold borrowed covariates.
    used = {
        b.key: item.scored for item in problem.emissions if item.case_of_step is None for b in item.blocks
    }
    designs = {}
    for key, predictor in problem.predictors.items():
        cases = used.get(key, slice(None))
        owners = np.repeat(np.arange(len(problem.ends)), np.diff(predictor.bounds))[cases]
        rows, design = predictor.rows.T[cases], np.zeros((len(problem.ends), len(predictor.rows) + 1))
        design[:, 0], design[owners, 1:] = 1, rows
        designs[key] = design if np.array_equal(design[owners, 1:], rows) else None
    return designs


def as_rows(matrix: Any) -> SparseRows:
    rows = sparse.csr_array(matrix).sorted_indices()
    return SparseRows(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data.astype(float))


class SiteTables:
    """Link values are `design` times the values, plus `offsets`: the sequences' slots, then priors and penalty."""

    def __init__(self, joint: JointPosterior) -> None:
        self.joint, self.problem, self.states = joint, joint.problem, joint.problem.spec.states
        self._sites: list[tuple[int, int]] = []  # each one's kind, and its number of slots
        self._placed: list[tuple[Predictor, Array, float, float]] = []  # with slots, a centre and a unit
        self._terms: list[tuple[Array, int, Array]] = []  # by step: slot for state 0, stride, and value
        self.designs = {key: np.asarray(design) for key, design in sequence_designs(self.problem).items()}
        self._add_chain()
        for emission in self.problem.emissions:
            self._add_emission(emission)
        self.width = self._slots
        self.design, self.offsets = self._sequence_links()
        self._sites *= joint.sequences
        self.statistics = np.zeros(len(self.offsets))
        for factor in joint.prior.factors:
            if not isinstance(factor.distribution, distributions.HalfT):
                self._add_prior(factor)
        if joint.penalty:
            self._add_penalty()
        self.bounds = np.cumsum([0, *(size for _, size in self._sites)])
        self._cases = self._find_cases()
        self._design_rows = as_rows(self.design)

    @property
    def _slots(self) -> int:
        return sum(size for _, size in self._sites)

    def _add_chain(self) -> None:
        m, chain = self.states, self.problem.chain
        self._placed.append((chain.predictors[chain.layout.block.key], np.arange(m * m), 0, 1))
        if chain.start is None:
            self._sites.append((STATIONARY, m * m + m))
        else:
            self._placed.append((chain.start, m * m + np.arange(m), 0, 1))
            self._sites += [(SOFTMAX, m)] * (m + 1)

    def _add_emission(self, emission: Emission) -> None:
        conjugacy, first, present = emission.family.conjugacy, self._slots, emission.scored * 1.0
        predictor, *others = emission.predictors.values()
        y, states = np.where(emission.scored, emission.series, 0), np.arange(self.states)
        if conjugacy is Conjugacy.CATEGORICAL:
            size = predictor.block.index.shape[1]
            self._sites += [(SOFTMAX, size)] * self.states
            self._placed.append((predictor, first + np.arange(self.states * size), 0, 1))
            self._terms.append((first + y.astype(int), size, present))
            return
        if conjugacy is Conjugacy.POISSON:
            kind, values = POISSON, [y, present]
            self._placed.append((predictor, first + 2 * states, 0, 1))
        else:
            defaults = DefaultPriors(predictor.block, emission)
            centre, unit, firsts = defaults.typical[0], defaults.noise[0], first + 3 * states
            kind, values = NORMAL, [present * ((y - centre) / unit) ** power for power in range(3)]
            self._placed += [(predictor, firsts, centre, unit), (others[0], firsts + 1, np.log(unit), 1)]
        size = len(values)
        self._sites += [(kind, size)] * self.states
        self._terms += [(np.full(len(y), first + k), size, value) for k, value in enumerate(values)]

    def _sequence_links(self) -> tuple[Any, Array]:
        joint, size = self.joint, self.joint.flat_size
        offsets = np.zeros((joint.sequences, self.width))
        by_coefficient = sparse.csr_array((offsets.size, joint.sequences * size))
        for predictor, slots, centre, unit in self._placed:
            design, functions = self.designs[predictor.block.key], as_functions(predictor.block, size)
            constants, weights = functions[..., -1].reshape(len(slots), -1), functions[..., :-1]
            offsets[:, slots] = (np.einsum("sk,ek->se", design, constants) - centre) / unit
            if (reference := predictor.block.reference) is not None:
                weights = weights - weights[np.arange(len(reference)), reference][:, None]
            for term, covariate in enumerate(design.T):
                placed = np.zeros((self.width, size))
                placed[slots] = weights[:, :, term].reshape(len(slots), size) / unit
                by_coefficient += sparse.kron(sparse.diags_array(covariate), sparse.csr_array(placed), "csr")
        return sparse.csr_array(by_coefficient @ self._coefficients()), offsets.ravel()

    def _coefficients(self) -> Any:
        """From the values to each sequence's flat vector in turn."""
        joint = self.joint
        parts = [sparse.kron(np.ones((joint.sequences, 1)), sparse.eye_array(joint.flat_size), "csr")]
        for column, latents in joint.groupings.items():
            members = sparse.eye_array(len(latents.places), format="csr")[joint.members[column]]
            parts.append(sparse.kron(members, sparse.csr_array(joint.loadings[column].T), "csr"))
        return sparse.hstack(parts)

    def _add_penalty(self) -> None:
        penalty = self.joint.penalty
        contrasts = sparse.kron(
            sparse.eye_array(self.joint.sequences), sparse.csr_array(penalty.contrasts), "csr"
        )
        count = contrasts.shape[0]
        self.design = sparse.vstack([self.design, contrasts @ self._coefficients()], "csr")
        self.offsets = np.append(self.offsets, np.tile(-penalty.margins, self.joint.sequences))
        self.statistics = np.append(self.statistics, np.ones(count))
        self._sites += [(PENALTY, 1)] * count

    def _add_prior(self, factor: PriorFactor) -> None:
        """A prior is a site whose statistics are pseudo-observations."""
        distribution, functions = factor.distribution, factor.functions
        if isinstance(distribution, distributions.Dirichlet):
            kind, statistics = SOFTMAX, distribution.concentration
        elif isinstance(distribution, distributions.NormalPrior):
            kind, statistics = NORMAL, np.tile([1.0, 0, 0], (len(functions), 1))
            functions = functions.copy()
            functions[:, 0, -1] -= distribution.mean
            functions /= distribution.sd[:, None, None]
        else:
            assert isinstance(distribution, distributions.PowerGamma) and distribution.link is LOG
            kind, statistics = POISSON, np.column_stack([distribution.shape, distribution.rate])
            functions = distribution.power * functions
        count, size = statistics.shape
        padding = (0, 0), (0, size - functions.shape[1]), (0, 0)
        functions = np.pad(functions, padding).reshape(count * size, -1)
        rows = sparse.csr_array(functions[:, :-1])
        rows.resize((count * size, self.joint.size))
        self.design = sparse.vstack([self.design, rows], "csr")
        self.offsets = np.append(self.offsets, functions[:, -1])
        self.statistics = np.append(self.statistics, statistics)
        self._sites += [(kind, size)] * count

    def _find_cases(self) -> Cases:
        steps, known = self.problem.steps, self.problem.known
        known = np.full(len(steps), -1) if known is None else known
        slots, strides, values = (np.array(part) for part in zip(*self._terms, strict=True))
        owners = steps.owners
        examples, of_step = distinct_rows([owners, known, *slots, *values], len(steps))
        bounds = np.searchsorted(owners[examples], np.arange(len(steps.ends) + 1))
        stated = known[examples, None]
        masks = np.where((stated < 0) | (stated == np.arange(self.states)), 0, -np.inf)
        return Cases(
            ends=steps.ends.astype(np.int64),
            bounds=bounds,
            of_step=of_step.astype(np.uint32),
            slots=np.ascontiguousarray(slots[:, examples].T),
            strides=strides,
            values=np.ascontiguousarray(values[:, examples].T),
            masks=masks,
            width=self.width,
            table=np.zeros((len(masks), self.states + 1)),
            filtered=np.zeros((steps.lengths.max(), self.states)),
        )

    def cases(self) -> Cases:
        """With buffers for one chain."""
        return self._cases._replace(table=self._cases.table.copy(), filtered=self._cases.filtered.copy())

    def sites(self) -> Sites:
        """With buffers for one chain."""
        kinds, sizes = np.array(self._sites).T
        row_sizes = np.select([kinds == SOFTMAX, kinds == STATIONARY], [sizes, self.states], 1)
        slots = np.arange(len(self.offsets))
        rows = slots - (slots - np.repeat(self.bounds[:-1], sizes)) % np.repeat(row_sizes, sizes)
        links, naturals, curvatures, reciprocals = np.zeros((4, len(slots)))
        log_densities, matrix = np.zeros(len(kinds)), np.zeros((self.states + 1, self.states))
        by_slot = links, naturals, self.statistics.copy(), curvatures, rows, reciprocals
        by_site = kinds.copy(), self.bounds, log_densities
        return Sites(self._design_rows, self.offsets, *by_site, *by_slot, matrix)
