"""Models of the reference data, with their best known log-likelihoods on the transformed scale."""

from dataclasses import dataclass

import pandas as pd

import sojourn as sj


@dataclass(frozen=True)
class Known:
    name: str
    file: str
    model: sj.Model
    log_likelihood: float
    slack: float = 0.01
    may_be_beaten: bool = False

    def data(self, folder):
        frame = pd.read_csv(folder / f"{self.file}.csv")
        return frame.dropna(subset="co2") if self.file.startswith("occupancy") else frame

    def is_met_by(self, fit):
        excess = fit.log_likelihood - fit.log_jacobian - self.log_likelihood
        return excess > -self.slack and (self.may_be_beaten or excess < self.slack)


def _rows(name, file, values, emissions, slack=0.01, may_be_beaten=False, **options):
    return [
        Known(f"{name}-{states}", file, sj.Model(states, emissions, **options), value, slack, may_be_beaten)
        for states, value in values.items()
    ]


CO2, CO2_AR = sj.Normal("log(co2 - 350)"), sj.Normal("log(co2 - 350)", ar=1)
DAILY = sj.Transitions(stay="cyclic(time, period='1D', df=4)")
WAVE = sj.Transitions("sin(2 * pi * hour / 24) + cos(2 * pi * hour / 24)")
_COUNT, _SPEED = sj.Poisson("count"), [sj.Normal("rt"), sj.Categorical("corr")]
_CODES = [sj.Categorical(name) for name in ("p_vocalizing", "p_looking", "t_vocalizing", "t_looking")]
_BY_ID = {"sequence": "id", "initial": "free"}
_ROOM = {"sequence": "segment", "initial": "free", "may_be_beaten": True}
_GYM = {"time": "time", "may_be_beaten": True}

KNOWN = [
    *_rows("quakes", "earthquakes", {1: -391.9189, 2: -342.3183, 3: -329.4603, 4: -327.8316}, _COUNT),
    *_rows("quakes-free", "earthquakes", {2: -341.8787, 3: -328.5275}, _COUNT, initial="free"),
    *_rows("lamb", "fetal_lamb", {2: -177.5188}, _COUNT),
    *_rows("funds", "fedfunds", {2: -508.6359}, sj.Normal("fedfunds", shared=["sd"])),
    *_rows("funds-ar", "fedfunds", {2: -264.7107}, sj.Normal("fedfunds", ar=1, shared=["sd"])),
    *_rows("speed", "speed", {2: -296.1078}, _SPEED, **_BY_ID),
    *_rows("speed-lag", "speed", {2: -248.9722}, _SPEED, transitions=sj.Transitions("lag(Pacc)"), **_BY_ID),
    *_rows("nonverbal", "nonverbal", {2: -17492.045}, _CODES, **_BY_ID),
    *_rows("nonverbal", "nonverbal", {3: -16316.524}, _CODES, may_be_beaten=True, **_BY_ID),
    *_rows(
        "energy",
        "energy_spain",
        {2: -2456.2977},
        sj.Normal("Price"),
        transitions=sj.Transitions("lag(Oil)"),
        initial="free",
    ),
    *_rows("room", "occupancy_5min", {2: -2197.003, 3: -242.764, 4: 796.648, 5: 1602.308}, CO2, **_ROOM),
    *_rows("room-ar", "occupancy_5min", {2: 8600.976, 3: 8924.514}, CO2_AR, **_ROOM),
    *_rows("gym", "co2_gym_5min", {2: 99727.42, 3: 105421.12, 4: 107642.58, 5: 109550.71}, CO2_AR, **_GYM),
    *_rows(
        "gym-daily",
        "co2_gym_5min",
        {2: 100053.3, 3: 105958.4, 4: 108194.6, 5: 110070.2},
        CO2_AR,
        0.2,
        transitions=DAILY,
        **_GYM,
    ),
    *_rows("simulated", "co2_simulated", {3: 24110.9, 5: 25693.5}, CO2_AR, 0.5, transitions=WAVE),
]
