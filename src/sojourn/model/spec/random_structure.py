"""Which coefficients vary between groups or are penalised, and which sd governs each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.design import TermColumns
from sojourn.formulas.syntax import quote
from sojourn.formulas.terms import RandomTerm, Role, Term
from sojourn.model.parameters.block import Block, Key, Slot
from sojourn.model.parameters.values import squeezed
from sojourn.model.parameters.variance_components import (
    CORRELATION,
    CorrelatedSet,
    Correlations,
    Members,
    VarianceComponent,
    correlation_block,
    effect_count,
    effect_order,
    sd_block,
    sds_of,
)
from sojourn.model.spec.spec import Spec

MAX_EFFECTS = 400  # of one group; Laplace's approximation costs their cube


@dataclass(frozen=True, eq=False)
class Grouping:
    """The effects that each group of one column has."""

    column: str
    members: Members
    loadings: Array  # (effects, flat vector), in the user's units
    correlated: dict[str, Array]  # by the key of each correlation matrix, its effects
    sets: tuple[CorrelatedSet, ...]

    @property
    def size(self) -> int:
        return len(self.loadings)

    def root(self, tensors: Mapping[str, Array]) -> Array:
        """(..., effects, effects): the Cholesky factor of the effects' covariance."""
        sds = _gathered(self.members, tensors)
        root = np.broadcast_to(np.eye(self.size), (*sds.shape, self.size)).copy()
        for key, effects in self.correlated.items():
            root[..., effects[:, None], effects] = CORRELATION.root(tensors[key])
        return sds[..., None] * root

    def permute(self, effects: Array, order: Array) -> Array:
        """Effects, on the last axis, in which state i is the present state order[i]."""
        return effects[..., effect_order(self.members, order)]


@dataclass(frozen=True, eq=False)
class Penalties:
    """The coefficients of smooths that have a Normal prior round zero, in the user's units."""

    members: Members  # with curves in place of effects
    places: Array  # in the flat vector
    curves: Array  # the curve that each belongs to

    def sds(self, tensors: Mapping[str, Array]) -> Array:
        """(..., places)."""
        return _gathered(self.members, tensors)[..., self.curves]


def _gathered(members: Members, tensors: Mapping[str, Array]) -> Array:
    leading = next(iter(tensors.values())).shape[:-3]
    sds = np.zeros((*leading, effect_count(members)))
    for block, owners in members:
        sds[..., owners[owners >= 0]] = block.natural(tensors[block.key])[..., owners >= 0]
    return sds


@dataclass(frozen=True)
class _Draft:
    component: VarianceComponent
    moves: Array  # (entries of the component, coefficients): what a unit effect adds to the flat vector
    effect: RandomTerm
    correlations: Key | None  # the matrix that it is part of


class RandomStructure:
    """The random part of a layout whose ordinary `blocks` take the first `first` places of the flat vector."""

    def __init__(self, spec: Spec, blocks: Mapping[str, Block], first: int) -> None:
        self.spec, self.first, self.size = spec, first, first
        # With one state the transitions have nothing to vary, which must not stop a search over states.
        blocks = {key: block for key, block in blocks.items() if block.state_axes < 2 or spec.states > 1}
        self.variance_components: dict[str, VarianceComponent] = {}
        self._by_state: list[str] = []
        self._fixed = {squeezed(key): values for key, values in spec.fixed.items()}
        self._shared = {squeezed(f"{item.column}.{name}") for item in spec.emissions for name in item.shared}
        drafts: dict[str, list[_Draft]] = {}
        for block in blocks.values():
            for role, effect, term in _random_terms(block):
                drafts.setdefault(effect.group, []).append(self._draft(block, role, effect, term))
        self.penalties = self._penalties(blocks)
        joined = {column: self._join(column, items) for column, items in drafts.items()}
        self.groupings = {
            column: Grouping(column, members, np.pad(moves, ((0, 0), (0, self.size - first))), *correlated)
            for column, (members, moves, *correlated) in joined.items()
        }
        # (effects of all groupings, flat vector)
        self.loadings = np.vstack([np.zeros((0, self.size)), *(g.loadings for g in self.groupings.values())])

    def __bool__(self) -> bool:
        return bool(self.variance_components)

    @cached_property
    def smooth_keys(self) -> list[str]:
        return [block.key for block, _ in self.penalties.members]

    def complete(self, given: dict[str, Any]) -> dict[str, Any]:
        """A user's values by key, with those of variance components in full.

        A smooth's sd may be left out, and so may the correlations of (x | id), which are then 0.
        """
        defaults = {key: 1.0 for key in self.smooth_keys if self.variance_components[key].free.any()}
        defaults |= dict.fromkeys(self._by_state, 0.0)
        return {
            k: self.variance_components[k].read(v) if k in self.variance_components else v
            for k, v in (defaults | given).items()
        }

    def _register(self, component: VarianceComponent) -> None:
        if component.key in self.variance_components:
            raise SojournError(f"The formula gives the random effect of {component.key!r} twice.")
        self.variance_components[component.key] = component
        self.size = max(self.size, int(component.index.max(initial=-1)) + 1)

    def _add_sds(
        self, name: Key, stem: Key, like: str, owners: Array, state_axes: int, labels: tuple[str, ...] = ()
    ) -> VarianceComponent:
        slot = Slot(name, slice(0, 1), owners.shape, state_axes, labels)
        self._register(
            sds := sd_block(slot, like, str(stem), owners, self._fixed.get(squeezed(name)), self.size)
        )
        return sds

    def _draft(self, block: Block, role: Role, effect: RandomTerm, term: Term) -> _Draft:
        on_diagonal, group = role is Role.STAY, quote(effect.group)
        if term:
            columns = next(t for t in block.design.terms if set(t.term) == set(term) and t.role == role)
            if columns.penalised.any():
                raise SojournError(
                    f"A smooth cannot vary by {effect.group!r}. Use spline() or cyclic() there."
                )
            slot = block.slots[str(block.term_name(columns.name, role))]
            name = block.term_name(f"{columns.name}:sd({group})", role)
            moves = _unit_moves(block.index[slot.where], self.first).reshape(*slot.shape, -1)
        else:
            slot, name = block.slots[block.key], block.term_name(f"sd({group})", role)
            moved = block.index[:, block.link.moved]
            moves = _unit_moves(moved[..., _constant_columns(block)], self.first).sum(axis=-2)
            moves = moves.reshape(*(slot.shape if moved.shape == block.index.shape else slot.shape[:1]), -1)
            moves = _staying(block, moves) if on_diagonal else moves
        if block.reference is not None and block.state_axes < 2 and not effect.tag:
            moves = _with_reference(block, moves)
        if squeezed(name) in self._shared:
            moves = np.broadcast_to(np.clip(moves.sum(axis=0), -1, 1), moves.shape)
        if not moves.any():
            raise SojournError(
                f"{str(name)!r} has nothing to vary: the model fixes or omits all those coefficients."
            )
        shape, moves = moves.shape[:-1], moves.reshape(-1, self.first)
        owners = _numbered(moves).reshape(shape)
        sds = self._add_sds(
            name,
            block.term_name(slot.name.term, role),
            str(slot.name),
            owners,
            block.state_axes - on_diagonal,
            slot.labels,
        )
        if effect.tag:
            return _Draft(sds, moves, effect, Key(None, f"cor({quote(effect.tag)})"))
        return _Draft(sds, moves, effect, name._replace(term=f"cor({group})") if effect.by_state else None)

    def _join(self, column: str, drafts: list[_Draft]) -> tuple[Any, Array, Any, Any]:
        members, moves = _stacked(drafts)
        if len(moves) > MAX_EFFECTS:
            raise SojournError(
                f"Each {column!r} has {len(moves):,} random effects; the limit is {MAX_EFFECTS}."
            )
        correlated, sets, sd_places = {}, [], sds_of(members)[0]
        for name in dict.fromkeys(draft.correlations for draft in drafts if draft.correlations):
            chosen = [number for number, draft in enumerate(drafts) if draft.correlations == name]
            if (block := self._correlations(name, [drafts[number] for number in chosen])) is None:
                continue
            self._register(block)
            effects = np.concatenate([members[number][1].ravel() for number in chosen])
            correlated[block.key] = effects = np.unique(effects[effects >= 0])
            sets += [
                CorrelatedSet(effects[own], sd_places[effects[own]], block.index[np.ix_(own, own)])
                for own in block.sets
                if len(own) > 1
            ]
        return members, moves, correlated, tuple(sets)

    def _correlations(self, name: Key, drafts: list[_Draft]) -> Correlations | None:
        """None if no two effects are correlated, as with (0 + x | id) for a number x."""
        key, members, effect = str(name), _stacked(drafts)[0], drafts[0].effect
        places, logs = sds_of(members)
        is_fixed = squeezed(key) in self._fixed
        if effect.tag:
            if key in self.variance_components or is_fixed or (places < 0).any():
                raise SojournError(
                    f"The tag {effect.tag!r} must go with one group, and its sds and correlations cannot be fixed."
                )
            return correlation_block(name, members, np.zeros(len(places)), self.size)
        labels = _by_state(drafts, members, (places >= 0) | np.isfinite(logs))
        is_paired = np.bincount(labels)[labels] > 1
        if is_fixed or (places[is_paired] < 0).any():
            raise SojournError(
                f"{key!r} cannot be fixed, and the sds of its effects only at 0. For independent effects, whose "
                f"sds can be fixed, write two bars: (x || {quote(effect.group)})."
            )
        if not is_paired.any():
            return None
        self._by_state.append(key)
        return correlation_block(name, members, labels, self.size)

    def _penalties(self, blocks: Mapping[str, Block]) -> Penalties:
        members, places, curves = [], [np.zeros(0, int)], [np.zeros(0, int)]
        count = 0
        for block, term in _smooth_terms(blocks):
            slot = block.slots[like := str(block.term_name(term.name, term.role))]
            index = block.index[slot.where].reshape(-1, len(term.labels))[:, term.penalised]
            owners = _numbered(index + 1).reshape(slot.shape[:-1])
            if owners.max() < 0:
                continue
            component = self._add_sds(
                slot.name._replace(term=f"sd({term.name})"),
                slot.name._replace(term=None),
                like,
                owners,
                slot.state_axes,
            )
            members.append((component, np.where(owners >= 0, owners + count, -1)))
            distinct, where = np.unique(index[index >= 0], return_index=True)
            places.append(distinct)
            curves.append(np.broadcast_to(owners.reshape(-1, 1), index.shape)[index >= 0][where] + count)
            count += int(owners.max()) + 1
        return Penalties(tuple(members), np.concatenate(places), np.concatenate(curves))


def _random_terms(block: Block) -> Iterator[tuple[Role, RandomTerm, Term]]:
    for formula in block.design.formulas:
        role = formula.role
        for effect in formula.random:
            terms = _for_every_level(block, role, effect) if effect.by_state else effect.terms
            yield from ((role, effect, term) for term in terms)


def _for_every_level(block: Block, role: Role, effect: RandomTerm) -> list[Term]:
    """The terms that give each level of a factor one effect, as in lme4, however the fixed part codes it.

    With all their correlations, an intercept and contrasts are the same model as one effect for each level.
    """
    design, terms = block.design, {frozenset(term): term for term in effect.terms}
    columns = {frozenset(item.term): item for item in design.terms if item.role == role}
    for item in [columns[key] for key in terms if key]:
        for text, is_full in zip(item.term, item.full, strict=True):
            rest = frozenset(item.term) - {text}
            if design.factors[text].levels and is_full:
                terms.pop(rest, None)
            elif design.factors[text].levels and (not rest or rest in columns):
                terms = {rest: columns[rest].term if rest else ()} | terms
    return list(terms.values())


def _smooth_terms(blocks: Mapping[str, Block]) -> list[tuple[Block, TermColumns]]:
    return [(block, term) for block in blocks.values() for term in block.design.terms if term.penalised.any()]


def _constant_columns(block: Block) -> range:
    """The design columns that add up to the constant: the intercept, or else all levels of a factor."""
    design = block.design
    for term in () if design.formulas[0].intercept else design.terms:
        if term.full == (True,) and design.factors[term.term[0]].levels:
            return range(term.columns.start, term.columns.stop)
    return range(1)


def _unit_moves(index: Array, size: int) -> Any:
    return (index[..., None] == np.arange(size)).astype(float)


def _staying(block: Block, moves: Array) -> Array:
    """Raising the logit of staying is lowering all the others in its row."""
    assert block.reference is not None
    rows = np.arange(len(block.index))
    can_stay = block.reference == rows % block.shape[-1]
    return -moves.reshape(len(rows), block.shape[-1], -1).sum(axis=1) * can_stay[:, None]


def _with_reference(block: Block, moves: Array) -> Array:
    """An effect on the reference level too, where there are enough levels to tell it from the others."""
    assert block.reference is not None
    moves = moves.copy()
    for row, reference in zip(moves, block.reference, strict=True):
        if row.reshape(len(row), -1).any(axis=1).sum() > 1:
            row[reference] = -row.sum(axis=0)
    return moves


def _numbered(rows: Array) -> Array:
    """The distinct rows' numbers in order of appearance, and -1 for a row of zeros."""
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault((row + 0).tobytes(), len(seen)) if row.any() else -1 for row in rows])


def _by_state(drafts: list[_Draft], members: Members, varies: Array) -> Array:
    """Equal labels for the effects that one term puts on one entry of a parameter, such as a state's mean.

    An effect that states share joins their sets into one.
    """
    by_term: dict[RandomTerm, list[Array]] = {}
    for draft, (component, owners) in zip(drafts, members, strict=True):
        columns = len(component.slots[component.key].labels) or 1
        by_term.setdefault(draft.effect, []).append(owners.reshape(-1, columns))
    together = np.zeros((len(varies),) * 2, bool)
    for entry in (row for parts in by_term.values() for row in np.hstack(parts)):
        own = entry[(entry >= 0) & varies[entry]]
        together[np.ix_(own, own)] = True
    return connected_components(together)[1]


def _stacked(drafts: list[_Draft]) -> tuple[Members, Array]:
    """The drafts' effects numbered in one run, and each effect's move."""
    members, moves, count = [], [], 0
    for draft in drafts:
        owners = _numbered(draft.moves)
        members.append(
            (draft.component, np.where(owners >= 0, owners + count, -1).reshape(draft.component.shape))
        )
        numbers, examples = np.unique(owners, return_index=True)
        moves.append(draft.moves[examples[numbers >= 0]])
        count += len(moves[-1])
    return tuple(members), np.concatenate(moves)
