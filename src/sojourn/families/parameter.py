"""A parameter of a family."""

from dataclasses import dataclass
from typing import Literal

from sojourn.families.links import Link, LinkName, link_named
from sojourn.families.priors import DefaultPrior


@dataclass(frozen=True, init=False)
class Parameter:
    """One parameter of a `Family`.

    Parameters
    ----------
    name : str
        The family's methods take it by this name, and so does the keyword that gives it a formula.
    link : str or Link
        The default link, which also gives the range: "identity", "log", "logit", "circular", "softmax" and so on.
    shape : tuple of int
        Within one state; () for a number.
    may_be_zero : bool
        Whether 0 is in its range, under a log link.
    source : str, optional
        The column that holds its values, if it is data and not estimated.
    prior : sojourn.families.priors.DefaultPrior, optional
        What it is, which decides its default prior. Left out, a first parameter with the identity link is a
        location and `sd` is its sd; `rate` is a count's rate, and `df` the degrees of freedom.

    Examples
    --------
    >>> scale = sj.Parameter("scale", "log")
    >>> scale.link.expects
    'positive numbers'
    """

    name: str
    link: Link
    shape: tuple[int, ...]
    may_be_zero: bool
    source: str | None
    prior: DefaultPrior | None

    def __init__(
        self,
        name: str,
        link: Link | LinkName | Literal["circular", "softmax"],
        shape: tuple[int, ...] = (),
        may_be_zero: bool = False,
        source: str | None = None,
        prior: DefaultPrior | None = None,
    ) -> None:
        link = link if isinstance(link, Link) else link_named(link)
        vars(self).update(
            name=name, link=link, shape=shape, may_be_zero=may_be_zero, source=source, prior=prior
        )
