"""Metropolis moves of the values along fixed directions, and whole sweeps."""

import math
from typing import Any, NamedTuple

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined, bare_kernel
from sojourn.kernels.multilevel.ffbs import Cases, filter_sequence, sample_paths
from sojourn.kernels.multilevel.sites import Sites, SparseRows, refresh, set_curvatures, site_log_density

_REACH = 3.2  # in rough sds, which makes a typical step about 2.4 (Gelman, Roberts and Gilks, 1996)


class Proposals(NamedTuple):
    """A row a move. One that stretches an sd takes its effects along, so their values weight its changes."""

    values: SparseRows  # the changes of the values
    links: SparseRows  # and of the link values
    sources: Array  # for each of those, the effect that it comes from, if the move stretches
    sites: SparseRows  # the sites that it touches
    stretched: Array  # its sd, or -1
    saved: Array  # (2, most links or sites of a move), to work in


class Variances(NamedTuple):
    """The sds of the effects. The last is infinite, and stands for no sd."""

    sds: Array
    of_value: Array
    places: Array  # of each sd's log among the values, or -1 if it is fixed
    dfs: Array  # of its half-t prior
    scales: Array


class Jumps(NamedTuple):
    """Proposals for all effects of each group of the last grouping, which are the last values."""

    changes: Array  # (attempts, groups, effects)
    gains: Array  # (attempts, groups): exponential random numbers at first
    of_sequence: Array  # each sequence's group
    penalties: int  # how many of the last sites each sequence has


class Noise(NamedTuple):
    """Random numbers, each (sweeps, ...). Drawn one by one in the kernel, they slowed short sequences by 7% or more."""

    paths: Array  # uniform, by step
    proposals: Array  # uniform, by round and move
    thresholds: Array  # exponential, by round and then each move and each sd
    chi_squares: Array  # by round and sd, with as many degrees of freedom as it has effects


@bare_inlined
def _half_t(variances: Variances, which: int, sd: float) -> float:
    df = variances.dfs[which]
    return -(df + 1) / 2 * math.log1p((sd / variances.scales[which]) ** 2 / df)


@bare_inlined
def _link_change(moves: Proposals, entry: int, values: Array, sd: float) -> float:
    weight = moves.links.weights[entry]
    return weight * values[moves.sources[entry]] / sd if sd else weight


@bare_inlined
def _curvature(sites: Sites, moves: Proposals, move: int, values: Array, sd: float) -> float:
    """The sites' curvature along a move. A softmax does not feel a change common to all its logits."""
    curvature, common, row = 0.0, 0.0, 0
    for entry in range(moves.links.bounds[move], moves.links.bounds[move + 1]):
        slot, change = moves.links.places[entry], _link_change(moves, entry, values, sd)
        if sites.rows[slot] != row:
            curvature -= common * common * sites.reciprocals[row]
            common, row = 0.0, sites.rows[slot]
        curvature += sites.curvatures[slot] * change * change
        common += sites.curvatures[slot] * change
    return max(curvature - common * common * sites.reciprocals[row], 0.0)


@bare_inlined
def _metropolis(
    states: Any, sites: Sites, moves: Proposals, move: int, values: Array, sd: float, step: float, gain: float
) -> bool:
    """Change the link values, and keep the change if the sites bring the gain above 0."""
    links, saved = sites.links, moves.saved
    entries, touched = moves.links.bounds[move], moves.sites.bounds[move]
    for entry in range(entries, moves.links.bounds[move + 1]):
        slot = moves.links.places[entry]
        saved[0, entry - entries] = links[slot]
        links[slot] += step * _link_change(moves, entry, values, sd)
    for entry in range(touched, moves.sites.bounds[move + 1]):
        site = moves.sites.places[entry]
        first, end = sites.bounds[site], sites.bounds[site + 1]
        log_density = site_log_density(
            states, sites.kinds[site], first, end, links, sites.naturals, sites.statistics, sites.matrix
        )
        saved[1, entry - touched] = log_density
        gain += log_density - sites.log_densities[site]
    if 0 < gain < math.inf:
        for entry in range(touched, moves.sites.bounds[move + 1]):
            sites.log_densities[moves.sites.places[entry]] = saved[1, entry - touched]
        return True
    for entry in range(entries, moves.links.bounds[move + 1]):
        links[moves.links.places[entry]] = saved[0, entry - entries]
    return False


@bare_helper
def _move_all(
    states: Any,
    sites: Sites,
    moves: Proposals,
    variances: Variances,
    values: Array,
    uniforms: Array,
    thresholds: Array,
) -> None:
    places, weights = moves.values.places, moves.values.weights
    for move in range(len(moves.stretched)):
        which, first, end = moves.stretched[move], moves.values.bounds[move], moves.values.bounds[move + 1]
        sd = variances.sds[which] if which >= 0 else 0.0
        prior_gradient, curvature = 0.0, variances.scales[which] ** -2 if sd else 0.0
        for entry in range(first, first if sd else end):
            weighted = weights[entry] / variances.sds[variances.of_value[places[entry]]] ** 2
            prior_gradient -= weighted * values[places[entry]]
            curvature += weighted * weights[entry]
        # Short steps waste a move, so a length is likelier the longer it is (Yang and Rodriguez, 2013).
        signed = 2 * uniforms[move] - 1
        precision = curvature + _curvature(sites, moves, move, values, sd)
        step = math.copysign(_REACH * math.sqrt(abs(signed) / precision), signed)
        if sd:
            gain = _half_t(variances, which, sd + step) - _half_t(variances, which, sd)
        else:
            gain = step * (prior_gradient - step * curvature / 2)
        if _metropolis(states, sites, moves, move, values, sd, step, gain + thresholds[move]):
            for entry in range(first, end):
                values[places[entry]] += step * (values[places[entry]] / sd if sd else weights[entry])
            if sd:
                variances.sds[which] = abs(sd + step)


@bare_inlined
def _draw_sds(
    moves: Proposals, variances: Variances, values: Array, chi_squares: Array, thresholds: Array
) -> None:
    """With the effects held: exactly under a prior that is flat in the log, then corrected to the half-t."""
    count = len(moves.stretched)
    for move in range(count):
        which = moves.stretched[move]
        if which >= 0:
            squares = 0.0
            for entry in range(moves.values.bounds[move], moves.values.bounds[move + 1]):
                squares += values[moves.values.places[entry]] ** 2
            old, new = variances.sds[which], math.sqrt(squares / chi_squares[which])
            gain = _half_t(variances, which, new) - _half_t(variances, which, old) + math.log(new / old)
            variances.sds[which] = new if gain + thresholds[count + which] > 0 else old
            values[variances.places[which]] = math.log(variances.sds[which])


@bare_helper
def _set_links(states: Any, sites: Sites, values: Array) -> None:
    design = sites.design
    for slot in range(len(sites.offsets)):
        total = sites.offsets[slot]
        for entry in range(design.bounds[slot], design.bounds[slot + 1]):
            total += design.weights[entry] * values[design.places[entry]]
        sites.links[slot] = total
    refresh(states, sites)


@bare_inlined
def _jump(
    states: Any, sites: Sites, cases: Cases, variances: Variances, values: Array, jumps: Jumps, attempt: int
) -> None:
    """A Metropolis step for each group with its paths summed out, as they would hold it in one of its modes."""
    _, groups, effects = jumps.changes.shape
    first = len(values) - groups * effects
    for sign in (-1.0, 1.0):
        _set_links(states, sites, values)
        for sequence in range(len(cases.ends)):
            log_density = filter_sequence(states, cases, sequence, sites.naturals, sites.matrix)
            first_penalty = len(sites.kinds) - (len(cases.ends) - sequence) * jumps.penalties
            for site in range(first_penalty, first_penalty + jumps.penalties):
                log_density += sites.log_densities[site]
            jumps.gains[attempt, jumps.of_sequence[sequence]] += sign * log_density
        for group in range(groups):
            is_kept = sign > 0 and jumps.gains[attempt, group] > 0
            for effect in range(0 if is_kept else effects):
                place, change = first + group * effects + effect, jumps.changes[attempt, group, effect]
                if change != 0:
                    sd = variances.sds[variances.of_value[place]]
                    jumps.gains[attempt, group] -= change * (values[place] + change / 2) / sd**2
                    values[place] -= sign * change


@bare_kernel
def sweep(
    states: Any,
    sites: Sites,
    cases: Cases,
    moves: Proposals,
    variances: Variances,
    values: Array,
    jumps: Jumps,
    noise: Noise,
    record: Array,
) -> bool:
    """A sweep for each row of `record`, with the jumps spread among them. False on underflow."""
    attempt = 0
    for number in range(len(record)):
        if attempt * len(record) <= number * len(jumps.gains) and attempt < len(jumps.gains):
            _jump(states, sites, cases, variances, values, jumps, attempt)
            attempt += 1
        _set_links(states, sites, values)
        uniforms = noise.paths[number]
        if not sample_paths(states, cases, sites.naturals, sites.statistics, sites.matrix, uniforms):
            return False
        refresh(states, sites)
        set_curvatures(sites)
        for turn in range(noise.proposals.shape[1]):
            thresholds = noise.thresholds[number, turn]
            _move_all(states, sites, moves, variances, values, noise.proposals[number, turn], thresholds)
            _draw_sds(moves, variances, values, noise.chi_squares[number, turn], thresholds)
        for place in range(len(values)):
            record[number, place] = values[place]
    return True
