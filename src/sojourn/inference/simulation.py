"""Drawing states and responses on a grid of steps."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.data.steps import Steps
from sojourn.families.base import Family
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.design import Inputs
from sojourn.kernels.sampling import add_autoregression, draw_states
from sojourn.model.chain import Chain, expand_histories
from sojourn.model.parameterised import Parameterised
from sojourn.model.predictor import Predictor, case_blocks
from sojourn.model.random.binding import drawn_effects
from sojourn.model.random.own import with_effects

Drawn = dict[str, Array]  # by response column, on the scale that the family models


def draw(model: Parameterised, steps: Steps, rng: np.random.Generator) -> tuple[Array, Drawn]:
    """A state and the responses for every step. Only the covariates of `steps` are read."""
    if model.layout.random.groupings:
        return _draw_groups(model, steps, rng)
    spec = model.spec
    blank = {family.column: family.recorded(np.full(len(steps), np.nan)) for family in spec.margins}
    scope = spec.scope(replace(steps, columns=steps.columns | blank))
    chain = Chain(model.layout, steps, scope, per_sequence=False, standardise=False)
    dynamics = chain.dynamics(model.tensors)
    with np.errstate(over="ignore", invalid="ignore"):
        if _feeds_back(model):
            return _draw_in_turn(model, scope, dynamics.initial, rng)
        path = draw_states(
            steps.ends, dynamics.matrices, chain.which, dynamics.initial, rng.random(len(steps))
        )
        path %= spec.states
        return path, {
            column: y
            for family in spec.emissions
            for column, y in family.by_column(_draw_series(model, family, scope, path, rng)).items()
        }


def _draw_groups(model: Parameterised, steps: Steps, rng: np.random.Generator) -> tuple[Array, Drawn]:
    """Each sequence from its group's own model. A group that the model does not know draws new effects."""
    effects = drawn_effects(model, steps, rng)
    parts = [
        draw(
            with_effects(model, {c: values[k] for c, values in effects.items()}),
            steps.sequences(np.array([k])),
            rng,
        )
        for k in range(len(steps.ends))
    ]
    drawn = {column: np.concatenate([part[1][column] for part in parts]) for column in parts[0][1]}
    return np.concatenate([part[0] for part in parts]), drawn


def _feeds_back(model: Parameterised) -> bool:
    """Whether responses drive the model in any way but a plain autoregression."""
    spec = model.spec
    for block in model.layout.blocks.values():
        for term in block.design.terms:
            is_ar = term.source == 1 and block.key != "transitions"
            reads = [name for text in term.term for name, _ in block.design.factors[text].reads]
            if not is_ar and any(name in spec.responses for name in reads):
                return True
    return any(family.ar and not family.is_additive for family in spec.emissions)


def _inputs(model: Parameterised, family: Family, scope: Scope) -> Inputs:
    blocks = model.layout.of_family(family).values()
    return {text: values for block in blocks for text, values in block.design.inputs(scope).items()}


def sample_emission(
    model: Parameterised, family: Family, inputs: Inputs, path: Array, rng: np.random.Generator
) -> Array:
    """One response for each state in `path`; NaN where an input is missing."""
    y = np.full((len(family.margins), len(path)), np.nan)
    complete = np.flatnonzero(~np.isnan(sum(inputs.values(), np.zeros(len(path)))))
    blocks = model.layout.of_family(family)
    for part in case_blocks(len(complete), max(block.index[..., 0].size for block in blocks.values())):
        steps, values = complete[part], {}
        for name, block in blocks.items():
            predictor = Predictor(
                block, {text: v[steps] for text, v in inputs.items()}, np.array([0, len(steps)])
            )
            every = predictor.values(model.tensors[block.key])
            chosen = every[path[steps], :, 0 if predictor.is_constant else np.arange(len(steps))]
            values[name] = chosen.T.reshape(*block.shape[1:], len(steps))
        y[:, steps] = family.sample(rng, **values)
    return y[0] if len(y) == 1 else y


def _draw_series(
    model: Parameterised, family: Family, scope: Scope, path: Array, rng: np.random.Generator
) -> Array:
    inputs = _inputs(model, family, scope)
    lags = _lag_texts(model, family)
    inputs = {
        text: np.zeros(len(path)) if text in lags else _lead_in(model, text, v, scope)
        for text, v in inputs.items()
    }
    y = sample_emission(model, family.uncensored if lags else family, inputs, path, rng)
    if lags:
        absent = np.isnan(y)
        earlier = np.repeat(_resting_level(model, family)[path[scope.starts], None], family.ar, axis=1)
        y[absent] = model.parameters[f"{family.column}.{family.parameters[0].name}"][path[absent]]
        coefficients = np.array(model.parameters[f"{family.column}.ar"])
        add_autoregression(y, path, scope.ends, coefficients, earlier, *family.limits)
        y[absent] = np.nan
    return y


def _lead_in(model: Parameterised, text: str, values: Array, scope: Scope) -> Array:
    """Inputs with the typical value where a lag reaches back before a sequence."""
    factor = model.spec.factors[text]
    early = scope.starts[:, None] + np.arange(max(lag for _, lag in factor.reads))
    if early.size:
        values = values.copy()
        values[early[early < scope.ends[:, None]]] = factor.typical
    return values


def _lag_texts(model: Parameterised, family: Family) -> list[str]:
    design = next(iter(model.layout.of_family(family).values())).design
    return [term.name for term in design.terms if term.source == 1]


def _resting_level(model: Parameterised, family: Family) -> Array:
    """Where an autoregression starts in each state: its long-run mean, kept within the fitted data's range."""
    block = next(iter(model.layout.of_family(family).values()))
    lag = block.design.factors[_lag_texts(model, family)[0]]
    inputs = block.design.typical_inputs() | dict.fromkeys(_lag_texts(model, family), np.zeros(1))
    intercept = Predictor(block, inputs, np.array([0, 1])).values(model.tensors[block.key])[:, 0, 0]
    pull = 1 - model.parameters[f"{family.column}.ar"].sum(axis=1)
    level = np.divide(intercept, pull, out=np.full(len(pull), lag.typical), where=pull > 0)
    return np.clip(level, *lag.facts.get("range", (-np.inf, np.inf)))


def _draw_in_turn(
    model: Parameterised, scope: Scope, initial: Array, rng: np.random.Generator
) -> tuple[Array, Drawn]:
    """Step by step, all sequences at once, for a model whose formulas read its own responses."""
    spec, block = model.spec, model.layout.blocks["transitions"]
    reach = max(lag for factor in spec.factors.values() for _, lag in factor.reads)
    path = np.zeros(scope.ends[-1], np.int64)
    drawn = {column: np.full(len(path), np.nan) for column in spec.responses}
    families = dict(zip(spec.responses, spec.margins, strict=True))
    starts = scope.starts

    def inputs_at(steps: Array, position: int, texts: list[str]) -> Inputs:
        back = min(reach, position)
        window = (steps[:, None] + np.arange(-back, 1)).ravel()
        names = {name for text in texts for name, _ in spec.factors[text].reads}
        columns = {
            n: families[n].recorded(drawn[n][window]) if n in drawn else scope.columns[n][window]
            for n in names
        }
        local = Scope(
            columns, np.arange(1, len(steps) + 1) * (back + 1), lambda _: "a simulated step", scope.stamped
        )
        inputs = {text: spec.factors[text].inputs(local)[back :: back + 1] for text in texts}
        return {text: np.where(np.isnan(v), spec.factors[text].typical, v) for text, v in inputs.items()}

    for position in range(int((scope.ends - starts).max())):
        steps = (starts + position)[starts + position < scope.ends]
        probabilities = initial
        if position:
            moves = Predictor(
                block, inputs_at(steps, position, list(block.design.factors)), np.array([0, len(steps)])
            )
            matrices = expand_histories(moves.values(model.tensors["transitions"]))
            probabilities = matrices[np.arange(len(steps)) % len(matrices), path[steps - 1]].T.copy()
        singles = np.arange(1, len(steps) + 1)
        path[steps] = draw_states(
            singles, np.ones((1, 1, 1)), np.zeros(0, np.int32), probabilities, rng.random(len(steps))
        )
        for family in spec.emissions:
            texts = [text for item in model.layout.of_family(family).values() for text in item.design.factors]
            y = sample_emission(
                model, family, inputs_at(steps, position, texts), path[steps] % spec.states, rng
            )
            for column, values in family.by_column(y).items():
                drawn[column][steps] = values
    return path % spec.states, drawn


def recorded(model: Parameterised, drawn: Drawn) -> dict[str, Array | pd.Categorical]:
    """Drawn responses as the user would have recorded them."""
    return {family.column: family.recorded(drawn[family.column]) for family in model.spec.margins}
