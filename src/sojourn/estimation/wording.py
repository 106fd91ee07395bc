"""How a search ended, in words. `flaws` are those of the rejected runs, with their log-likelihoods."""

from sojourn.errors import SojournError
from sojourn.estimation.degeneracy import Flaw


def rejections(flaws: list[tuple[float, Flaw]], best: float) -> list[str]:
    flaws = sorted(flaws, key=lambda pair: -pair[0])
    worth_naming = [flaw for value, flaw in flaws if value > best or flaw.is_tied]
    on_one_value = [flaw for flaw in worth_naming if flaw.is_tied]
    shown = dict.fromkeys(flaw.cause for flaw in worth_naming[:1] + on_one_value[:1])
    return [f"Degenerate optima were rejected, in which a state {' or '.join(shown)}."] if shown else []


def no_optimum(flaws: list[tuple[float, Flaw]]) -> SojournError:
    if not flaws:
        return SojournError(
            "The data are impossible at every start. Check that forbid, fixed values, known states and start= "
            "allow them, and that the links keep each parameter in its range."
        )
    flaw = max(flaws, key=lambda pair: (pair[1].is_tied, pair[0]))[1]
    return SojournError(
        f"Every start ended in a degenerate optimum: state {flaw.state} {flaw.cause}. Use fewer states, "
        "more starts, a family for counts or categories, censored_below= or zero_inflated=True, or mark "
        "such values as missing."
    )


def stop_reason(converged: bool, tolerance: float, max_iterations: int) -> str:
    if converged:
        return f"the log-likelihood settled to within {tolerance:g}"
    return f"it stopped at max_iterations={max_iterations} while the log-likelihood was still rising"
