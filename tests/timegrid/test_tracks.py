"""Steps and angles from positions, and the model of the elk."""

import json

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

NAN, QUARTER = np.nan, np.pi / 2


def test_steps_and_turns_on_a_plane():
    track = pd.DataFrame(
        {"x": [0, 3, 3, 4, 4, 4, 9, 9], "y": [0, 0, 4, 4, 4, 5, 9, 7], "id": list("aaaaaabb")}
    )
    found = sj.steps_and_angles(track, sequence="id")
    np.testing.assert_allclose(found.step, [3, 4, 1, 0, 1, NAN, 2, NAN])
    np.testing.assert_allclose(found.angle, [NAN, QUARTER, -QUARTER, NAN, NAN, NAN, NAN, NAN])
    assert "step" not in track


def test_no_step_spans_an_absent_fix_whatever_the_order_of_the_rows():
    track = pd.DataFrame({"hour": [0, 1, 2, 4, 5], "x": [0, 1, 1, 5, 7], "y": [0, 0, 2, 2, 2]}).iloc[
        [3, 0, 4, 2, 1]
    ]
    found = sj.steps_and_angles(track, time="hour")
    assert found.index.equals(track.index)
    np.testing.assert_allclose(found.sort_index().step, [1, 2, NAN, 2, NAN])


def test_great_circles():
    # An eighth of the globe: three quarter circles, with a right angle at each corner. It crosses the date line.
    found = sj.steps_and_angles({"x": [135, -135, -135, 135], "y": [0, 0, 90, 0]}, degrees=True)
    np.testing.assert_allclose(found.step, [10007.56, 10007.56, 10007.56, NAN], rtol=1e-6)
    np.testing.assert_allclose(found.angle, [NAN, QUARTER, QUARTER, NAN])
    with pytest.raises(sj.SojournError, match="'y' is 135 in row 0"):
        sj.steps_and_angles({"x": [0, 1], "y": [135, 1]}, degrees=True)


def test_a_mean_direction_at_pi_has_an_ordinary_interval():
    half = np.abs(np.random.default_rng(0).vonmises(0, 2, 100))
    angles = np.r_[np.pi - half, np.pi + half, np.pi]  # from 0 to 2 pi, and symmetric about pi
    fit = sj.Model(1, sj.VonMises("angle")).fit(angles)
    row = fit.summary().parameters.loc["angle.mean[0]"]
    assert abs(row.estimate) == pytest.approx(np.pi)
    assert row.lower < row.estimate < row.upper < row.lower + 0.4
    assert fit.residuals().angle.abs().max() < 4


def test_the_elk(shared):
    data = pd.read_csv(shared / "elk.csv")
    derived = sj.steps_and_angles(data, "x_km", "y_km", sequence="id")
    np.testing.assert_allclose(derived[["step", "angle"]], data[["step", "angle"]], atol=1e-9)
    expected = json.loads((shared / "references.json").read_text())["elk/gamma_vm_2"]["computed"]
    model = sj.Model(
        2, [sj.Gamma("step", zero_inflated=True), sj.VonMises("angle")], sequence="id", initial="free"
    )
    keys = {
        "step.mean": "step_mean",
        "step.sd": "step_sd",
        "step.zero": "zero_mass",
        "angle.mean": "angle_mean",
    }
    keys |= {"angle.concentration": "kappa", "transitions": "tpm", "initial": "delta"}
    for seed in range(2):
        fit = model.fit(data, seed=seed)
        assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-4)
        for ours, theirs in keys.items():
            np.testing.assert_allclose(fit.parameters[ours], expected[theirs], atol=5e-4)


def test_a_coarser_step_picks_fixes_and_puts_each_step_on_one_row():
    walk = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)).cumsum(axis=0), columns=["x", "y"])
    walk["t"] = pd.date_range("2024-01-01", periods=100, freq="2min")
    expected = sj.steps_and_angles(walk[::5]).reindex(walk.index)
    for rows in (walk, pd.concat([walk, walk[:3].assign(x=0.0).set_axis([100, 101, 102])]), walk[::-1]):
        found = sj.steps_and_angles(rows, time="t", step="10min").loc[walk.index]
        np.testing.assert_allclose(found[["step", "angle"]], expected[["step", "angle"]])
    late = sj.steps_and_angles(walk.drop(range(10, 14)), time="t", step="10min")
    assert late.step[[5, 14]].isna().all() and late.step[[0, 15]].notna().all()
    with pytest.raises(sj.SojournError, match="sequence="):
        sj.steps_and_angles(pd.concat([walk, walk]), time="t", step="10min")


def test_turns_are_never_averaged():
    track = sj.steps_and_angles({"x": [0, 1, 1, 3, 3], "y": [0, 0, 2, 2, 0], "t": range(5)})
    with pytest.raises(sj.SojournError, match="turning angles"):
        sj.Model(1, [sj.Gamma("step"), sj.VonMises("angle")], time="t", step=4).fit(track)


@pytest.mark.parametrize(
    ("x", "y", "east"),
    [
        ("lon", "lat", 10.2),
        ("location-long", "location-lat", 10.2),
        ("Latitude", "Longitude", 10.2),
        ("x", "y", -179.9),
    ],
)
def test_what_looks_like_degrees_must_be_declared(x, y, east):
    track = {x: [179.9 if east < 0 else 10.1, east], y: [5.0, 5.0]}
    with pytest.raises(sj.SojournError, match="degrees=True"):
        sj.steps_and_angles(track, x, y)
    assert sj.steps_and_angles(track, x, y, degrees=False).step[0] == abs(np.diff(track[x]))


def test_names_alone_do_not_make_degrees():
    assert sj.steps_and_angles({"lon": [5e5, 5e5], "lat": [4e6, 4e6 + 3]}, "lon", "lat").step[0] == 3
    with pytest.raises(sj.SojournError, match="give x='lon'"):
        sj.steps_and_angles({"lon": [1, 2], "lat": [3, 4]}, "lat", "lon", degrees=True)
