"""Each plot draws the numbers that the library computes, on its own axes or the user's."""

import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import sojourn as sj
from sojourn.diagnostics.checks import dwell, histograms
from sojourn.diagnostics.effects.subjects import variations
from sojourn.diagnostics.summaries import state_summaries
from sojourn.report.drawing import style
from tests import shown


def pixels(figure):
    image = io.BytesIO()
    figure.savefig(image, format="raw", dpi=40)
    return image.getvalue()


def dots(ax):
    """The lines that hold observations, one a state."""
    return [line for line in ax.lines if line.get_linestyle() == "None"]


def test_the_series_shows_each_value_in_its_states_colour_and_the_users_units():
    fit, data = shown.fit("co2"), shown.data("co2")
    whole, day = fit.plot.states(zoom="2024-03-31 12:00").axes
    path = fit.decode().to_numpy()
    for state, line in enumerate(dots(whole)):
        np.testing.assert_allclose(line.get_ydata(), data.co2[path == state])
        np.testing.assert_allclose(
            line.get_xdata(), dates.date2num(data.time[path == state]), atol=1e-8, rtol=0
        )
        assert line.get_color() == style.colours(3)[state]
    means = [line.get_ydata()[0] for line in whole.lines if line.get_linestyle() == "--"]
    np.testing.assert_allclose(means, [np.average(data.co2, weights=fit.smoothed()[k]) for k in range(3)])
    assert sum(len(line.get_xdata()) for line in dots(day)) == 23 * 12  # the clocks went forward
    assert day.get_xlabel() == "time, 31 Mar 2024 (Europe/Berlin)"


def test_a_long_series_is_thinned_but_keeps_its_outlier():
    hmm = sj.Model(2, sj.Normal("y")).given({"transitions": shown.STICKY, "y.mean": [0, 4], "y.sd": 1})
    data = hmm.simulate(400_000, seed=0)
    data.loc[123_456, "y"] = 15
    drawn = np.concatenate([line.get_xydata() for line in dots(hmm.plot(data).states(zoom=False).axes[0])])
    assert len(drawn) < 120_000
    assert [123_456, 15] in drawn.tolist()


def test_a_stretch_and_a_sequence_can_be_chosen():
    data = shown.data("animals")
    (ax,) = shown.fit("animals").plot.states("step", sequence=1, start=10, end=19).axes
    drawn = np.concatenate([line.get_ydata() for line in dots(ax)])
    np.testing.assert_array_equal(np.sort(drawn), np.sort(data.step[data.id == 1][10:20]))


def curves_of(hmm, data, column):
    inspection = hmm.plot(data)._inspection
    bins = histograms.histogram(inspection.columns[column])
    return bins, *histograms.state_curves(inspection, bins)


def test_state_curves_are_the_weighted_distributions():
    fit, data = shown.fit("counts"), shown.data("counts")
    bins, centres, curves = curves_of(fit, data, "n")
    np.testing.assert_allclose(bins.shares, [(data.n == k).mean() for k in centres])
    expected = stats.poisson.pmf(centres, fit.parameters["n.rate"][:, None])
    np.testing.assert_allclose(curves, fit.smoothed().mean().to_numpy()[:, None] * expected, atol=1e-12)

    fit, data = shown.fit("second_order"), shown.data("second_order")
    bins, centres, curves = curves_of(fit, data, "b")
    each = stats.norm(fit.parameters["a,b,c.mean"][:, [1]], np.sqrt(fit.parameters["a,b,c.cov"][:, [1], 1]))
    half, shares = np.diff(bins.edges)[0] / 2, fit.smoothed()[data.b.notna()].mean().to_numpy()[:, None]
    np.testing.assert_allclose(
        curves, shares * (each.cdf(centres + half) - each.cdf(centres - half)), atol=1e-12
    )


@pytest.mark.parametrize(
    ("family", "values"),
    [
        (sj.Normal("log(y - 350)", ar=1), {"y.mean": [0.8, 1.2], "y.ar": 0.8, "y.sd": 0.3}),
        (sj.Normal("-y", censored_above=0), {"y.mean": [0, 3], "y.sd": 1}),
        (sj.Gamma("y", zero_inflated=True), {"y.mean": [2, 6], "y.sd": 1.5, "y.zero": [0.3, 0.1]}),
        (sj.VonMises("y"), {"y.mean": [3, 0], "y.concentration": 2}),
        (sj.Beta("y"), {"y.mean": [0.2, 0.7], "y.sd": 0.15}),
        (sj.Binomial("y", trials=6), {"y.prob": [0.2, 0.9]}),
        (sj.Ordinal("y", levels=["a", "b", "c"]), {"y.probs": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]}),
        (sj.Mixture(sj.Normal("y")), {"y.mean": [[0, 3], [6, 9]], "y.sd": 1, "y.weights": [0.3, 0.7]}),
    ],
    ids=repr,
)
def test_the_true_states_add_up_to_the_histogram(family, values):
    hmm = sj.Model(2, family).given({"transitions": shown.STICKY} | values)
    bins, _, curves = curves_of(hmm, hmm.simulate(20_000, seed=0), "y")
    total = curves.sum(axis=0)[:: 1 if family.discrete else 4]
    assert np.abs(total - bins.shares).max() < 0.008


def test_a_transformed_histogram_keeps_the_users_units():
    (ax,) = shown.fit("co2").plot.histogram().axes
    assert ax.get_xlim() == pytest.approx(tuple(shown.data("co2").co2.agg(["min", "max"])))


def test_dwell_times_allow_for_visits_that_are_cut_off():
    hmm = sj.Model(2, sj.Normal("y")).given({"transitions": shown.STICKY, "y.mean": [0, 20], "y.sd": 1})
    inspection = hmm.plot(hmm.simulate(15, 1500, seed=0))._inspection
    for stay, curve in zip([0.9, 0.8], dwell.dwell_curves(inspection, np.random.default_rng(0)), strict=True):
        seen = curve.lengths <= 12
        np.testing.assert_allclose(curve.decoded[seen], stay ** (curve.lengths[seen] - 1), atol=0.04)
        np.testing.assert_allclose(
            curve.simulated.mean(axis=0)[seen], stay ** (curve.lengths[seen] - 1), atol=0.01
        )
    np.testing.assert_allclose(dwell.mean_stays(inspection.transition_counts), [10, 5], rtol=0.06)


@pytest.mark.parametrize(("states", "every"), [(2, 1), (2, 2), (["rest", "move"], 3)])
def test_dwell_times_of_a_true_model_with_known_states_lie_in_their_band(states, every):
    """Decoding misses short visits, but not where the states are known."""
    model = sj.Model(states, sj.Normal("y"), known_states="known")
    hmm = model.given({"transitions": shown.STICKY, "y.mean": [0, 1], "y.sd": 1})
    data = hmm.simulate(50_000, seed=0)
    data["known"] = data.state[::every]
    inspection = hmm.plot(data, known_states=True)._inspection
    for curve in dwell.dwell_curves(inspection, np.random.default_rng(1)):
        np.testing.assert_allclose(curve.decoded, curve.simulated.mean(axis=0), atol=0.04)


def test_dwell_times_show_visits_that_are_not_geometric():
    y = np.random.default_rng(0).normal(np.tile(np.repeat([0, 6], 10), 50))
    inspection = sj.Model(2, sj.Normal("y")).fit(y, starts=1).plot._inspection
    curve = dwell.dwell_curves(inspection, np.random.default_rng(0))[0]
    assert (curve.decoded - curve.simulated.max(axis=0))[curve.lengths == 9] > 0.3


def test_a_time_of_day_is_named_only_where_there_is_one():
    hmm = sj.Model(2, sj.Normal("y"), time="time", step="30min").given(
        {"transitions": shown.STICKY, "y.mean": [0, 6], "y.sd": 1}
    )
    aimless = [state_summaries.rhythm(hmm.plot(hmm.simulate(48 * 10, seed=k))._inspection) for k in range(20)]
    assert sum(rhythm.window(0) is not None for rhythm in aimless) <= 1
    data = hmm.simulate(48 * 10, seed=0)
    data["y"] = 6.0 * ((data.time.dt.hour >= 22) | (data.time.dt.hour < 7))
    assert state_summaries.rhythm(hmm.plot(data)._inspection).window(1) == (22 * 3600, 7 * 3600)


def test_the_spread_of_subjects_is_that_of_their_own_models():
    fit = shown.fit("subjects")
    (means,) = variations(fit._model, parameter="y.mean")
    own = [fit.for_group(label).parameters["y.mean"] for label in shown.data("subjects").id.unique()]
    np.testing.assert_allclose(means.groups, own)
    reach = np.outer([-1.96, 1.96], fit.parameters["y.mean:sd(id)"])
    np.testing.assert_allclose(means.limits - fit.parameters["y.mean"], reach, rtol=0.05)
    assert len(fit.plot.subjects().axes) == 2


def test_a_track_joins_each_position_to_the_next_of_the_same_animal():
    fit = shown.fit("animals")
    data = shown.data("animals").assign(east=np.arange(600.0), north=0.0)
    (ax,) = fit.plot.track(data, "east", "north").axes
    path = fit.decode().to_numpy()
    for line in (line for line in ax.lines if line.get_linestyle() == "-"):
        starts, ends, _ = line.get_xdata().reshape(-1, 3).T
        np.testing.assert_array_equal(
            starts, np.flatnonzero(path == style.colours(2).index(line.get_color()))
        )
        np.testing.assert_array_equal(ends, np.where(starts % 200 == 199, np.nan, starts + 1))
    assert pixels(fit.plot.track(data, "east", "north", sequence=2))


def test_the_fan_is_the_forecast_of_the_chosen_sequence():
    fit, ahead = shown.fit("animals"), {"water": 0.0}
    (ax,) = fit.plot.forecast(12, "step", covariates=ahead, sequence=1).axes
    median = next(line for line in ax.lines if line.get_color() == style.ACCENT)
    np.testing.assert_allclose(
        median.get_ydata(), fit.forecast(12, covariates=ahead).summary(column="step").loc[1]["median"]
    )
    assert median.get_xdata()[0] == 200


def test_the_ranking_has_a_line_for_each_criterion():
    ranking = sj.Model(2, sj.Poisson("n")).select(shown.data("counts"), states=[3, 1, 2], starts=2)
    aic, bic = (line for line in ranking.plot().axes[0].lines if len(line.get_xdata()) == 3)
    ordered = ranking.table.sort_values("states")
    np.testing.assert_array_equal([aic.get_ydata(), bic.get_ydata()], [ordered.aic, ordered.bic])


def test_the_basis_sums_to_one_and_the_profile_too():
    plot = shown.fit("co2").plot
    *functions, knots = plot.basis().axes[0].lines
    np.testing.assert_allclose(sum(line.get_ydata() for line in functions), 1)
    np.testing.assert_allclose(knots.get_xdata(), np.arange(6) * 86_400 / 5)
    assert plot.profile().axes[0].dataLim.ymax == pytest.approx(1)
    assert len(plot.transitions().axes) == 4


def test_a_posterior_density_is_that_of_its_draws():
    posterior = shown.posterior("counts")
    x, density = posterior.plot.densities("n.rate[1]").axes[0].lines[0].get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)
    assert np.average(x, weights=density) == pytest.approx(posterior.parameters["n.rate"][1], rel=0.002)
    np.testing.assert_array_equal(
        posterior.plot.traces("n.rate").axes[0].lines[1].get_ydata(), posterior.draws["n.rate"][1, :, 0]
    )


def test_users_text_stays_text():
    plot = shown.fit("text").plot
    for figure in (plot.histogram(), plot.graph(), plot.forecast(3)):
        pixels(figure)  # mathematics that cannot be parsed would raise here
        texts = {text.get_text().replace("\\$", "$") for text in figure.findobj(Text)}
        assert set(shown.NAMES) <= texts
    assert {shown.COLUMN, shown.LEVELS[0]} <= texts


def test_plots_go_on_the_users_axes():
    figure = Figure()
    axes, plot = figure.subplots(2, 4), shown.fit("counts").plot
    for name, ax in zip(["states", "histogram", "dwell_times", "transitions"], axes[0], strict=True):
        assert getattr(plot, name)(ax=ax) is figure and ax.has_data()
    assert plot.residuals(ax=axes[1]) is figure and len(figure.axes) == 8


def test_twelve_states_have_twelve_colours():
    moves = 0.89 * np.eye(12) + 0.01 * (1 - np.eye(12))
    hmm = sj.Model(12, sj.Normal("y")).given({"transitions": moves, "y.mean": np.arange(12), "y.sd": 1})
    assert pixels(hmm.plot.graph())
    assert len(set(style.colours(12))) == 12 and len(set(style.colours(64))) == 64


def test_threads_draw_the_same_and_change_no_setting():
    plot, before = shown.fit("counts").plot, matplotlib.rcParams.copy()
    with ThreadPoolExecutor(4) as pool:
        images = list(pool.map(lambda _: pixels(plot.dwell_times()), range(4)))
    assert set(images) == {pixels(plot.dwell_times())}
    # Reading through rcParams would pick a backend.
    assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_a_figure_shows_in_a_notebook_and_can_be_pickled():
    image, _ = pickle.loads(pickle.dumps(shown.fit("counts").plot.graph()))._repr_png_()
    assert image.startswith(b"\x89PNG")


def test_matplotlib_loads_only_for_a_plot_and_pyplot_never():
    script = (
        "import sys, sojourn as sj; hmm = sj.load(sys.argv[1]); repr(hmm); assert 'matplotlib' not in sys.modules;"
        "hmm.plot.graph()._repr_png_(); assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, shown.BEDROOM], check=True, cwd=sj.__path__[0] + "/..")


def test_a_frames_own_dates_serve_without_a_time_column():
    data = shown.data("counts").set_axis(pd.date_range("2020-01-01", periods=400, name="day"))
    assert shown.fit("counts").plot(data).states().axes[0].get_xlabel() == "day, 1 Jan 2020 to 3 Feb 2021"


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("counts", lambda fit: fit.plot(), "Choose a plot"),
        ("counts", lambda fit: fit.hmm.plot.states(), r"hmm.plot\(data\)"),
        ("counts", lambda fit: fit.plot.states("m"), "no response column 'm'"),
        ("counts", lambda fit: fit.plot.states(start=500), "run from 0"),
        ("counts", lambda fit: fit.plot.states(start="2024"), "give a number"),
        ("counts", lambda fit: fit.plot.residuals(ax=Figure().subplots()), "4 panel"),
        ("counts", lambda fit: fit.plot.residuals(kind="pp"), "no residual plot"),
        ("counts", lambda fit: fit.plot.graph(ax="left"), "matplotlib Axes"),
        ("counts", lambda fit: fit.plot.traces(), "Only a Posterior"),
        ("counts", lambda fit: fit.plot.basis(), "no cyclic"),
        ("counts", lambda fit: fit.plot.subjects(), "no random effects"),
        ("co2", lambda fit: fit.plot.states(zoom="soon"), "Cannot read 'soon'"),
        ("animals", lambda fit: fit.plot.states(sequence=7), "The choices are: 0, 1, 2"),
        ("animals", lambda fit: fit.plot.track(shown.data("animals")), "'x'"),
    ],
)
def test_mistakes_are_named(name, call, message):
    with pytest.raises(sj.SojournError, match=message):
        call(shown.fit(name))


@pytest.mark.parametrize(
    ("zone", "day"), [("America/Santiago", "2024-09-08"), ("America/Havana", "2024-11-03")]
)
def test_a_clock_may_change_at_midnight(zone, day):
    times = pd.date_range(pd.Timestamp(day) - pd.Timedelta("2D"), periods=100, freq="h", tz=zone)
    (ax,) = shown.fit("counts").plot(shown.data("counts")[:100].set_axis(times)).states().axes
    midnights = [segment[0, 0] for segment in ax.collections[0].get_segments()]
    firsts = times[~pd.Index(times.date).duplicated()]
    np.testing.assert_allclose(midnights, dates.date2num(firsts), atol=1e-8, rtol=0)


def test_a_plot_without_a_panel_is_refused():
    with pytest.raises(sj.SojournError, match="nothing to go on"):
        shown.fit("co2").plot(shown.data("co2")[:1]).residuals()
