"""The LogNormal family."""

from typing import Any

from sojourn.families.normal import Normal
from sojourn.formulas.response import Response


class LogNormal(Normal):
    """Positive values whose log is Normal. `mean`, `sd` and `ar` are those of the log."""

    def __init__(self, response: str, **options: Any) -> None:
        self._operand = Response(response).text
        super().__init__(f"log({self._operand})", **options)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"response": self._operand}
