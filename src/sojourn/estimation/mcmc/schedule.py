"""How long the chains run, and so how much preparation they repay."""

from dataclasses import dataclass

from sojourn.errors import SojournError, whole_number

_MAX_CHAINS = 1000
_LEAST_IN_EARNEST = 100  # sweeps


@dataclass(frozen=True)
class Schedule:
    """Each of `chains` keeps `draws` sweeps after `burn_in`."""

    draws: int
    burn_in: int
    chains: int

    @classmethod
    def checked(cls, draws: int, burn_in: int, chains: int) -> "Schedule":
        return cls(
            whole_number("draws", draws),
            whole_number("burn_in", burn_in, least=0),
            whole_number("chains", chains, most=_MAX_CHAINS),
        )

    @property
    def sweeps(self) -> int:
        return self.burn_in + self.draws

    @property
    def is_trial(self) -> bool:
        """Whether the run is too short to conclude from, so that a full search for starts would be wasted on it."""
        return self.sweeps < _LEAST_IN_EARNEST

    @property
    def scouted_steps(self) -> int:
        """The part of long data on which to look for starts."""
        return 5_000 if self.is_trial else 50_000

    @property
    def doubts(self) -> tuple[str, ...]:
        doubt = (
            f"With under {_LEAST_IN_EARNEST} draws and burn_in in all, this is a trial run. Its search for starts "
            "was brief, so all chains may have missed the best mode."
        )
        return (doubt,) if self.is_trial else ()

    def check_room(self, numbers_a_draw: int, most: int) -> None:
        if numbers_a_draw * self.chains * self.draws > most:
            raise SojournError(f"The draws would hold over {most:,} numbers. Ask for fewer draws or chains.")
