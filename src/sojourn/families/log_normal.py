"""The LogNormal family."""

from typing import Any, Unpack, cast

from sojourn.families.normal import Normal
from sojourn.families.options import NumberOptions
from sojourn.families.per_column import Responses
from sojourn.formulas.response import Response


class LogNormal(Normal):
    """Positive values whose log is Normal. `mean`, `sd` and `ar` are those of the log.

    Parameters
    ----------
    response : str or list of str
        A column, or a monotone transform of it or of its differences, such as "log(y)" or "diff(log(y))".
        A list gives a list of such families, one for each column.
    mean, sd : str, optional
        Formulas, such as "x + (1 | id)", for the mean and for the log of the sd.
    ar : int
        The order of the autoregression: y(t) = mean + ar · (y(t-1), ..., y(t-p)) + noise.
    stable : bool
        Whether estimation keeps every state's autoregression stationary.
    **options
        See `Family`.

    Examples
    --------
    >>> sj.Model(2, sj.LogNormal("y")).fit(np.exp(data.y)).parameters["y.sd"].round()
    array([1., 1.])
    """

    def __init__(
        self,
        response: Responses,
        *,
        mean: str | None = None,
        sd: str | None = None,
        ar: int = 0,
        stable: bool = False,
        **options: Unpack[NumberOptions],
    ) -> None:
        self._operand = Response(cast(str, response)).text
        super().__init__(f"log({self._operand})", mean=mean, sd=sd, ar=ar, stable=stable, **options)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"response": self._operand}
