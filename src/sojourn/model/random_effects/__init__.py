"""Random effects and penalised smooths: how they sit in a model.

Formulas. `(1 | id)` and `(x || id)` give each group its own, independent Normal departures from the
coefficients, on the link scale. In `(x | id)` each state's intercept and slopes are correlated. Terms written
`(1 | p | id)` with one tag `p` are correlated across states and parameters too. `smooth(x)` is an ordinary term
whose coefficients share a Normal prior.

Spec. `spec.groups` names the grouping columns, which `steps.columns` holds. Each sequence lies within one
group of each. `spec.learn` records the fitted groups, and `known_labels` in `sojourn.model.spec.groups` lists them.

Layout. The ordinary blocks hold the population's coefficients: those of a group whose effects are zero. After
them in `layout.blocks`, `layout.keys` and the flat vector come the `VarianceComponent` blocks, which no
likelihood reads:

    "y.mean:sd(id)", "y.mean:x:sd(id)", "transitions:sd(id)", "transitions.stay:sd(id)"
        sds, shaped like the key before ":sd"; log link; 0 where nothing varies, as on the diagonal
    "y.mean:sd(smooth(x))"      the sd of a smooth's coefficients
    "cor(p)"                    the correlation matrix of the effects tagged p; it has no state axes
    "y.mean:cor(id)"            the same for the effects of (x | id); 0 between states

So `parameters`, `given`, `fixed`, `pack`, `unpack`, `permute` and the model file treat them like any other.
`layout.random` (a `RandomStructure`, false if the model has none) describes them:

    .variance_components        the blocks above, by key; they start at `.first` in the flat vector
    .groupings[column]          `.size` effects a group; `.loadings`, (effects, flat), is what each adds to the
                                user's flat vector; effects = `.root(tensors)` @ standard Normal values
    .loadings                   those of all groupings, one below another
    .penalties                  `.places` in the flat vector of smooths' coefficients, and `.sds(tensors)`

A Categorical column with three or more levels has an effect on the log-weight of every level, so that no
level is special, unless the effects are tagged. `stay="(1 | id)"` has one effect a row, on the diagonal.

Parameterised. `tensors` are the population's, and `effects[column]` is (known groups, effects). A model from
`given` has no `effects`. `sojourn.model.of_group` makes a group's own model, with no effects by group.

Problem. With groups, `model.bind(data)` is per sequence, and its predictors add each sequence's `shift` to whatever
tensors they are handed, so every pass takes `model.tensors` as usual. `binding.Groups` finds the effects: a known
group's stored ones, and for an unseen group their mode given all its data. Effects are (sequences, effects), with
all groupings side by side. To set them yourself, use `shifts.shifted(problem, effects)`, or evaluate a
per-sequence problem at

    flat + effects @ shifts.loadings(problem, layout.random)

The Laplace approximation. Its inner problem, the effects' conditional modes at given parameters, is in
`inner_problem`, with a `block_arrow` Hessian and `restarts` against false modes. `order` keeps each group's states in
the population's order. The outer problem, for the parameters, is `estimation.laplace`.

Simulation. The simulation grid labels its sequences as new groups unless `covariates` names them. `draw` keeps a
known group's effects, and draws new ones for any other.
"""
