"""How much data a model needs.

A `Question` has `Target`s and a `SearchAxis` to solve along. The Fisher information gives a first guess
(`asymptotics`), simulation with the user's estimator finds where the worst target is just met (`search`,
`crossing`), and `answer` puts the two together. `wording` says what came of it.
"""
