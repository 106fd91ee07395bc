"""The race of starts."""

from dataclasses import dataclass, replace

from sojourn.estimation.successive_halving import best_first, merged, successive_halving


@dataclass(frozen=True)
class Runner:
    value: float
    heats: int = 0
    starts: int = 1


def test_only_the_leaders_run_the_later_heats_and_none_is_lost():
    def heat(runs):
        return best_first([replace(run, heats=run.heats + 1) for run in runs], lambda run: run.value)

    runs = successive_halving([Runner(value) for value in range(8)], [(heat, 0.5)] * 3, fewest=3)
    assert [run.value for run in runs] == [7, 6, 5, 4, 3, 2, 1, 0]
    assert [run.heats for run in runs] == [3, 3, 3, 2, 1, 1, 1, 1]


def test_runs_that_meet_are_counted_with_the_better_one():
    runs = best_first(map(Runner, [4.9, 1, 3, 5, 4.8]), lambda run: run.value, within=2)
    distinct = merged(runs, lambda leader, run: leader.value - run.value < 0.5)
    assert [(run.value, run.starts) for run in distinct] == [(5, 3), (3, 1)]
