"""What the sweeps read and write.

Parameters lie in a table of (slot, state, lane). For m states, slot j < m holds the probability of moving
from each state to j, and slot m the initial distribution. Then come the emissions' slots. The last slot is
all ones: it stands for a missing category.

Data have a last axis of 1 when all lanes share them. Sets of steps are packed in words, step t in bit t % 32
of word t // 32, so that one AND and one count of ones tallies 32 steps.
"""

from typing import NamedTuple

from sojourn.arrays import Array

FIXED, FREE, STATIONARY = range(3)


class Chains(NamedTuple):
    """Where the chains stand, and their priors."""

    parameters: Array  # (slots, states, lanes); a Normal's sd is held as a precision
    stream: Array  # (4, lanes) uint32
    # (2, slots, states, lanes): shape and rate of each Gamma prior. A Dirichlet is Gammas of rate 1, divided
    # by their sum. Shape 0 is a structural zero.
    prior: Array
    shared: Array  # (slots,) bool: one value for all states
    drawn: Array  # (n,) the slots that have a Gamma prior
    simplexes: Array  # (n, 2) ranges of slots that sum to 1 in each state
    initial_kind: int  # FIXED, FREE or STATIONARY
    swaps: Array  # (n, 2) pairs of states that only a fixed initial distribution tells apart


class Work(NamedTuple):
    """Buffers that each sweep fills anew."""

    weights: Array  # (slots, states, lanes) the parameters as weights; its type chooses the path
    logs: Array  # (slots, states, lanes) logs of the parameters
    filtered: Array  # (steps of a span, states, lanes) weights, whose sum is the step's scaled likelihood
    peaks: Array  # (1, lanes) the sum of the logs of those scales
    path: Array  # (words, states, lanes) uint32: the steps spent in each state
    stream: Array  # (4, lanes) for the path: the chains' own, unless a chain is folded
    is_folded: bool
    tallies: Array  # (2, slots, states, lanes) what the path adds to the prior's shape and rate
    proposal: Array  # (slots, states, lanes) the next parameters
    reduced: Array  # (states + 1, states, lanes) for a stationary distribution
    doubts: Array  # (1, lanes) uint32: sweeps whose path the number system could not vouch for


class Sequences(NamedTuple):
    """Where sequences begin. The steps that pad a folded chain are sequences too, but are not counted."""

    anywhere: Array  # (steps,) bool: whether one begins in any lane
    begins: Array  # (words, lanes) uint32
    counted: Array  # (words, lanes) uint32


class Categories(NamedTuple):
    """Categorical columns."""

    codes: Array  # (steps, columns, lanes or 1) int32: the slot of the category seen
    ranges: Array  # (columns, 2) each column's slots; they follow one another
    words: Array  # (categories, words, lanes or 1) uint32: the steps at which each was seen


class PoissonCounts(NamedTuple):
    """Poisson columns."""

    values: Array  # (steps, 2 columns, lanes or 1): 1 and the count, or zeros where it is missing
    slots: Array  # (columns,) of the rates


class Normals(NamedTuple):
    """Normal columns. Each has a slot for each term's coefficient, and then one for its precision."""

    # (steps, rows, lanes or 1). Each column's rows are its terms, from 1, and its response; 0 if missing.
    values: Array
    columns: Array  # (columns, 4): first row, first slot, terms, unknown coefficients
    unknowns: Array  # (slots, states) a coefficient's place among its column's unknowns; shared ones repeat
    # (columns, unknowns + 1, unknowns, lanes): the prior's precision matrix, and below it that times the mean
    prior: Array
    envelope: Array  # (columns, unknowns + 1) where each row of that matrix can first be other than zero
    system: Array  # (unknowns + 1, unknowns, lanes) buffer
    moments: Array  # (columns, terms + 1, terms + 1, states, lanes) buffer


class Columns(NamedTuple):
    """The data. Columns that a model lacks are None, and numba then compiles nothing for them."""

    categories: Categories | None
    counts: PoissonCounts | None
    normals: Normals | None
    allowed: Array | None  # (steps, states, lanes or 1): 0 where a known state rules one out
