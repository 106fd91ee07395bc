"""The keyword arguments that families have in common, each written once.

A constructor takes them as `**options: Unpack[...]`, which editors and type checkers read. `spell_out` does the same
for `help` and `inspect.signature`, with the docstrings below as the entries of its Parameters.
"""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, Unpack, get_args, get_origin

from sojourn.errors import SojournError
from sojourn.families.links import LinkName

_DEFAULTS = {"shared": (), "zero_inflated": False, "one_inflated": False}  # and None for the others
_PLACE_HOLDER = "**options\n    See `Family`."


class Options(TypedDict, total=False):
    """
    shared : str or list of str
        The parameters, or single terms such as "mean:x", that are the same in all states.
    links : dict, optional
        By parameter, another link than its default, such as {"mean": "log"}.
    """

    shared: str | Iterable[str]
    links: Mapping[str, LinkName] | None


class NumberOptions(Options, total=False):
    """
    censored_below, censored_above : float, optional
        An instrument's limits, as recorded. A value at or past one says only that the true value is.
    zero_inflated : bool
        For counts or positive values, whether 0 has a probability of its own: the parameter `zero`.
    zero : str, optional
        A formula for it.
    """

    censored_below: float | None
    censored_above: float | None
    zero_inflated: bool
    zero: str | None


class ProportionOptions(NumberOptions, total=False):
    """
    one_inflated : bool
        For proportions, whether 1 has a probability of its own: the parameter `one`.
    one : str, optional
        A formula for it.
    """

    one_inflated: bool
    one: str | None


def spell_out(family: Any) -> None:
    """Put the options by name in place of `**options`, in a family's signature and in its docstring."""
    annotation = inspect.get_annotations(family.__init__).get("options")
    if get_origin(annotation) is not Unpack:
        return
    types = inspect.get_annotations(get_args(annotation)[0])
    signature, keyword = inspect.signature(family.__init__), inspect.Parameter.KEYWORD_ONLY
    own = [item for name, item in signature.parameters.items() if name not in ("options", *types)]
    common = [inspect.Parameter(n, keyword, default=_DEFAULTS.get(n), annotation=t) for n, t in types.items()]
    family.__init__.__signature__ = signature.replace(parameters=own + common)
    if family.__doc__:
        groups = (Options, NumberOptions, ProportionOptions)
        entries = [inspect.getdoc(group) or "" for group in groups if group.__optional_keys__ <= set(types)]
        family.__doc__ = inspect.cleandoc(family.__doc__).replace(_PLACE_HOLDER, "\n".join(entries))


def is_given(option: Any) -> bool:
    """A limit of 0 counts."""
    return option is not None and option is not False


def shared_names(shared: Any) -> tuple[str, ...]:
    is_list = isinstance(shared, Iterable) and not isinstance(shared, str | Mapping)
    names = tuple(shared) if is_list else () if shared is None else (shared,)
    if not all(isinstance(name, str) for name in names):
        raise SojournError(
            f"shared must list parameters, as ['sd'], not {shared!r}. Each is then the same in all states."
        )
    return names


def check_ordered(name: str, items: Any) -> None:
    if isinstance(items, set | frozenset | Mapping):
        raise SojournError(f"{name} must be a list, as their order matters, not {items!r:.60}.")


def chosen_links(links: Any) -> dict[str, str]:
    if not isinstance(links, Mapping | None):
        raise SojournError(f"links must map parameters to links, as {{'mean': 'log'}}, not {links!r}.")
    return dict(links or {})
