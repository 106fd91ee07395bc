"""The directions in which multilevel sweeps move the values.

Each coefficient and each sd moves in two ways: with the groups' effects held, which mixes well where a group
says little, and with the groups' own parameters held, which mixes well where it says much. Taking both in turn
is interweaving (Yu and Meng, 2011). Any direction leaves the posterior exact; these make it quick.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from sojourn.arrays import Array
from sojourn.estimation.mcmc.multilevel.tables import SiteTables, as_rows
from sojourn.estimation.mcmc.posterior.joint import JointPosterior
from sojourn.kernels.multilevel.sweeps import Proposals

_ROUNDING = 1e-9  # a relative change this small is what cancellation left of a zero


def _on(places: Array, weights: Array, size: int) -> Any:
    """A direction for each row of `places` and `weights`."""
    places, weights = np.broadcast_arrays(places, weights)
    entries = weights.ravel(), (np.repeat(np.arange(len(places)), places.shape[1]), places.ravel())
    matrix = sparse.csr_array(entries, (len(places), size))
    matrix.eliminate_zeros()
    return matrix


def _within_groups(joint: JointPosterior, column: str, live: Array) -> Iterator[Any]:
    """Each effect alone; and together, those that can cancel, as on all levels of a category."""
    places, loadings = joint.groupings[column].places[:, live], joint.loadings[column][live]
    yield _on(places.reshape(-1, 1), np.ones(1), joint.size)
    count, parts = connected_components((loadings != 0) @ (loadings != 0).T)
    for part in range(count):
        for weights in linalg.null_space(loadings[parts == part].T).T:
            yield _on(places[:, parts == part], weights, joint.size)


def _group_covariates(tables: SiteTables, column: str) -> Array:
    """(covariates, groups): the constant, and the design columns that vary between groups only."""
    members = tables.joint.members[column]
    rows = np.unique(np.hstack(list(tables.designs.values())).T, axis=0)
    by_group = rows[:, np.unique(members, return_index=True)[1]]
    return by_group[np.isclose(by_group[:, members], rows).all(axis=1)]


def _centred(tables: SiteTables, column: str, live: Array) -> Iterator[Any]:
    """An effect falls in all groups, by a covariate's value, while coefficients rise to make up for it."""
    joint = tables.joint
    design = tables.design[: joint.sequences * tables.width]
    of_flat = design[:, : joint.flat_size]
    gram = (of_flat.T @ of_flat).toarray()
    sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))[:, None]
    inverse = np.linalg.pinv(gram / sizes / sizes.T, hermitian=True) / sizes / sizes.T
    for covariate in _group_covariates(tables, column):
        falls = _on(joint.groupings[column].places[:, live].T, -covariate, joint.size)
        changes = design @ falls.T
        overlaps, squares = (of_flat.T @ changes).toarray(), (changes**2).sum(axis=0)
        rises = -inverse @ overlaps
        rises[np.abs(rises * sizes) < _ROUNDING * np.sqrt(squares)] = 0
        cancels = squares + (rises * overlaps).sum(axis=0) < 1e-6 * squares
        yield (falls + _on(np.arange(joint.flat_size), rises.T, joint.size))[np.flatnonzero(cancels)]


def _between_levels(joint: JointPosterior, outer: str, inner: str) -> Iterator[Any]:
    """An outer group's effect rises while the same effect falls in the inner groups that it holds."""
    above, below = joint.groupings[outer], joint.groupings[inner]
    pairs = np.unique(np.column_stack([joint.members[outer], joint.members[inner]]), axis=0)
    same = (joint.loadings[outer][:, None] == joint.loadings[inner]).all(axis=-1)
    live = np.isfinite(above.fixed_logs[:, None] + below.fixed_logs)
    for upper, lower in np.argwhere(same & live):
        falls = sparse.csr_array(
            (np.ones(len(pairs)), (pairs[:, 0], below.places[pairs[:, 1], lower])),
            (len(above.places), joint.size),
        )
        yield _on(above.places[:, [upper]], np.ones(1), joint.size) - falls


def _straight(tables: SiteTables) -> Any:
    joint = tables.joint
    parts = [_on(np.arange(joint.problem.layout.random.first)[:, None], np.ones(1), joint.size)]
    for column, latents in joint.groupings.items():
        live = np.isfinite(latents.fixed_logs)
        several = joint.loadings[column][(joint.loadings[column] != 0).sum(axis=1) > 1]
        parts += [_on(np.arange(joint.flat_size), several, joint.size)]
        parts += [*_within_groups(joint, column, live), *_centred(tables, column, live)]
    for outer, inner in itertools.combinations(joint.groupings, 2):
        parts += _between_levels(joint, outer, inner)
    return sparse.vstack(parts, "csr")


def find_proposals(tables: SiteTables) -> Proposals:
    """Sds are numbered by effect, grouping after grouping."""
    joint, straight = tables.joint, _straight(tables)
    free = np.concatenate([latents.sd_places >= 0 for latents in joint.groupings.values()])
    effects = [_on(latents.places.T, np.ones(1), joint.size) for latents in joint.groupings.values()]
    values = sparse.vstack([straight, sparse.vstack(effects, "csr")[np.flatnonzero(free)]], "csr")
    changes = values @ tables.design.T
    changes = sparse.csr_array(changes * (abs(changes) > _ROUNDING * (abs(values) @ abs(tables.design.T))))
    changes.eliminate_zeros()
    links, reached = as_rows(changes), changes != 0
    # A link value holds one group's effect only, so in a stretch this sum of places is its source.
    numbered = (values != 0) @ sparse.diags_array(np.arange(joint.size) + 1.0) @ (tables.design.T != 0)
    sources = as_rows(numbered * reached).weights.astype(np.uint32) - 1
    owners = np.repeat(np.arange(len(tables.bounds) - 1), np.diff(tables.bounds))
    sites = as_rows(reached @ _on(owners[:, None], np.ones(1), len(tables.bounds) - 1))
    stretched = np.append(np.full(straight.shape[0], -1), np.flatnonzero(free))
    return Proposals(
        as_rows(values), links, sources, sites, stretched, np.zeros((2, np.diff(links.bounds).max()))
    )
