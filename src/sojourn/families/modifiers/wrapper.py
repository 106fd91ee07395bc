"""A family that alters another."""

from collections.abc import Mapping
from typing import Any

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.formulas.arithmetic import Scope


class Wrapper(Family, listed=False):
    """It has the name and the arguments of `base`, but not its type, so no shortcut for that type takes it."""

    base: Family

    def __init__(self, base: Family, **own: Any) -> None:
        """`own` holds the attributes in which it differs."""
        names: tuple[str, ...] = ("response", "parameters", "shared", "links", "formulas", "kind", "support")
        names += ("name", "column", "ar", "stable", "components")
        vars(self).update({name: getattr(base, name) for name in names} | own, base=base)

    def arguments(self) -> dict[str, Any]:
        return self.base.arguments()

    def axis_labels(self, name: str) -> list[list[Any]]:
        return self.base.axis_labels(name)

    def check_values(self, parameters: Mapping[str, Array]) -> None:
        self.base.check_values(parameters)

    def notes(self, parameters: Mapping[str, Array], labels: list[Any]) -> list[str]:
        return self.base.notes(parameters, labels)

    def check_estimable(self, y: Array) -> None:
        self.base.check_estimable(y)

    def component_order(self, values: Mapping[str, Array]) -> Array | None:
        return self.base.component_order(values)

    def read(self, scope: Scope) -> Array:
        return self.base.read(scope)

    def in_support(self, y: Array) -> Array:
        return self.base.in_support(y)

    def is_atom(self, y: Array) -> Array:
        return self.base.is_atom(y)


def at_cases(values: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
    """The parameters of some cases."""
    return {name: value if value.shape[-1] == 1 else value[..., chosen] for name, value in values.items()}
