"""The user's arrays, checked and laid end to end."""

from typing import Any

import numpy as np

from sojourn.api.arguments import Lengths, checked_lengths
from sojourn.arrays import Array, kernel_view
from sojourn.errors import SojournError
from sojourn.kernels.recursions.single_call import first_improper
from sojourn.model.recursions.dense import MAX_STATES, DenseTransitions
from sojourn.model.recursions.emission_likelihoods import EmissionLikelihoods

_FLOAT = np.dtype(float)
_ONE_MATRIX = np.zeros(0, np.int32)


class Arguments:
    """Shapes are checked at once. Values are checked by the kernels, and `check_values` then says what is wrong.

    The kernels take `first`, `matrices`, `which`, `series` and `ends`, and rely on their types and on C order.
    """

    def __init__(self, initial: Any, transitions: Any, log_likelihoods: Any, lengths: Lengths) -> None:
        self.initial = initial = _floats("initial", initial)
        self.transitions = transitions = _floats("transitions", transitions)
        series = _floats("log_likelihoods", log_likelihoods)
        self.shape = shape = series.shape
        if len(shape) not in (2, 3) or 0 in shape:
            raise _misshapen("log_likelihoods", shape, "(steps, states)", "(sequences, steps, states)")
        self.states = states = shape[-1]
        self.series = series if len(shape) == 2 else series.reshape(-1, states)
        self.is_single = lengths is None and len(shape) == 2
        self.ends = np.array((shape[0],), np.int64) if self.is_single else self._ends(lengths)
        self.first = initial[None] if initial.shape == (states,) else initial
        if self.first is initial and initial.shape != (len(self.ends), states):
            raise _misshapen("initial", initial.shape, (states,), (len(self.ends), states), given=shape)
        if states > MAX_STATES:
            raise SojournError(f"There are {states:,} states, and the limit is {MAX_STATES}.")
        if transitions.shape == (states, states):
            self.matrices, self.which = transitions[None], _ONE_MATRIX
        else:
            self.which = self._matrix_of_each_step()
            self.matrices = transitions if transitions.ndim == 3 else transitions.reshape(-1, states, states)

    def as_given(self, values: Array) -> Array:
        """Values by step, with the axis of sequences that the log-likelihoods had."""
        return values if len(self.shape) == 2 else values.reshape(self.shape[:2] + values.shape[1:])

    def _ends(self, lengths: Lengths) -> Array:
        if len(self.shape) == 3:
            if lengths is not None:
                raise SojournError("log_likelihoods has an axis of sequences already, so leave lengths= out.")
            return np.arange(self.shape[1], len(self.series) + 1, self.shape[1], dtype=np.int64)
        ends = checked_lengths(lengths).cumsum()
        if ends[-1] != self.shape[0]:
            raise SojournError(
                f"lengths add up to {ends[-1]:,}, but log_likelihoods has {self.shape[0]:,} rows."
            )
        return ends

    def _matrix_of_each_step(self) -> Array:
        shape, steps, square = self.shape, len(self.series), (self.states, self.states)
        by_step = shape[:-1] + square
        by_move = (steps - len(self.ends), *square) if len(shape) == 2 else (shape[0], shape[1] - 1, *square)
        if self.transitions.shape != by_move:
            if self.transitions.shape == by_step:
                return np.arange(steps, dtype=np.int32)
            raise _misshapen("transitions", self.transitions.shape, square, by_move, by_step, given=shape)
        which = np.arange(-1, steps - 1, dtype=np.int32)  # that of a first step is never read
        if len(self.ends) > 1:
            which -= np.arange(len(self.ends), dtype=np.int32).repeat(np.diff(self.ends, prepend=0))
        return which

    def check_values(self) -> None:
        for name, values in (("initial", self.initial), ("transitions", self.transitions)):
            rows = kernel_view(values.reshape(-1, self.states))
            if (row := first_improper(rows)) >= 0:
                raise SojournError(f"{_entry(name, row, values.shape[:-1])} {_fault(rows[row])}")
        for cell in np.flatnonzero(~(self.series < np.inf))[:1]:
            raise SojournError(
                f"{_entry('log_likelihoods', cell, self.shape)} is {self.series.flat[cell]}. It must be a "
                "number, or -inf where a state cannot give the observation. A missing observation is a row of 0."
            )

    def operator(self) -> DenseTransitions:
        matrices = self.matrices if len(self.matrices) else np.eye(self.states)[None]  # there may be no move
        return DenseTransitions(matrices, self.which, self.first.T.copy())

    def emissions(self) -> EmissionLikelihoods:
        return EmissionLikelihoods(lambda steps: self.series[steps].T.copy(), self.states, self.ends)

    def impossible(self, filtered: Array) -> SojournError:
        """The error for data of probability 0, whose filtered probabilities are NaN from there on."""
        row = _entry("log_likelihoods", np.isnan(filtered[:, 0]).argmax(), self.shape[:-1])
        return SojournError(
            f"The data have probability 0: {row} is -inf in every state that the chain can be in there."
        )


def _floats(name: str, values: Any) -> Array:
    if type(values) is np.ndarray and values.dtype is _FLOAT:
        return np.ascontiguousarray(values)
    try:
        if (array := np.asanyarray(values)).dtype.kind not in "fiubO":
            raise TypeError(f"its type is {array.dtype}")
        if isinstance(array, np.ma.MaskedArray):
            array = np.ma.filled(array.astype(float), np.nan)
        return np.ascontiguousarray(array, _FLOAT)
    except (TypeError, ValueError) as error:
        is_list = name == "log_likelihoods" and isinstance(values, list | tuple)
        remedy = " Join sequences of unequal lengths with numpy.concatenate, and give lengths=." * is_list
        raise SojournError(f"{name} must be an array of real numbers, but {error}.{remedy}") from None


def _misshapen(name: str, shape: object, *choices: object, given: object = None) -> SojournError:
    reason = f"As log_likelihoods has the shape {given}, with the states last, " if given else ""
    return SojournError(f"{reason}{name} must have the shape {' or '.join(map(str, choices))}, not {shape}.")


def _entry(name: str, position: Any, shape: tuple[int, ...]) -> str:
    return f"{name}{list(map(int, np.unravel_index(position, shape)))}" if shape else name


def _fault(row: Array) -> str:
    if not (is_sound := row >= 0).all():
        return f"holds {row[~is_sound][0]:.8g}. It takes probabilities, not their logs."
    return f"sums to {row.sum():.8g}, not 1. Divide it by its sum."
