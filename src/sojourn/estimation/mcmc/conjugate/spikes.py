"""Keeping chains off tied values. A state that shrinks onto them never leaves, and only its prior sets its sd."""

from collections.abc import Sequence

import numpy as np

from sojourn.errors import SojournError
from sojourn.estimation.mcmc.conjugate.batch import GibbsChain
from sojourn.estimation.mcmc.conjugate.chains import Trace, run_chains
from sojourn.estimation.mcmc.conjugate.pilot_runs import resume
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.estimation.mcmc.schedule import Schedule
from sojourn.estimation.mle.degeneracy import Degeneracy
from sojourn.progress import announce

_STRETCH = 20  # sweeps between two looks at a chain
_TRIES = 4  # for each stretch, on average


def is_captured(target: ConjugatePosterior, runs: Sequence[Trace]) -> bool:
    return any(target.spike(run.draws[-1]) for run in runs if len(run.draws))


def run_guarded(starts: Sequence[GibbsChain], schedule: Schedule, rng: np.random.Generator) -> list[Trace]:
    """Chains of one target, given that they stay sound.

    A stretch that ends on a spike is dropped. So is the one before it, in which the slide may have begun.
    """
    target, needed = starts[0].target, -(-schedule.sweeps // _STRETCH)
    kept: list[list[Trace]] = [[] for _ in starts]

    def sound() -> int:
        """The sweeps that every chain has behind it, less a last stretch that may yet be dropped."""
        return (min(map(len, kept)) - 1) * _STRETCH

    with schedule.interruptible(lambda: sound() > schedule.burn_in):
        for _ in range(_TRIES * needed + 50):
            going = [number for number, own in enumerate(kept) if len(own) <= needed]
            if not going:
                break
            announce("Sampling again, away from tied values", min(map(len, kept)) / needed)
            places = [kept[n][-1].draws[-1] if kept[n] else starts[n].parameters for n in going]
            for number, run in zip(going, run_chains(resume(target, places, rng), _STRETCH, 0), strict=True):
                if found := target.spike(run.draws[-1]):
                    spike, kept[number] = found, kept[number][:-1]
                else:
                    kept[number].append(run)
        else:
            raise refusal(spike)
    return [_joined(own[:-1], min(sound() - schedule.burn_in, schedule.draws)) for own in kept]


def _joined(stretches: list[Trace], draws: int) -> Trace:
    tables = np.concatenate([run.draws for run in stretches])
    return Trace(tables[-draws:], any(run.exact for run in stretches))


def refusal(spike: Degeneracy) -> SojournError:
    return SojournError(
        f"The chains find no sound posterior: again and again a state {spike.cause}. Use fewer states, or mark "
        "such values as missing or as censored (censored_below=, censored_above=)."
    )
