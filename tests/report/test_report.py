"""The HTML report and a notebook's HTML: what they say, and that they stand alone."""

import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import run
from sojourn.report import words
from tests import shown


class Page(HTMLParser):
    """The text of some HTML, its tags, and all that it would fetch."""

    def __init__(self, html):
        super().__init__()
        self.pieces, self.tags, self.addresses = [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.pieces.append(data)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")

    def report(name, maker=shown.fit):
        path = folder / f"{name}-{maker.__name__}.html"
        return path if path.exists() else maker(name).report(path)

    return report


def read(path):
    return Page(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("name", "maker", "phrase"),
    [
        ("co2", shown.fit, "The chance of leaving state 2 for each other state, by time of day."),
        ("text", shown.fit, "No fault was found."),
        ("animals", shown.fit, "600 observations in 3 sequences"),
        ("second_order", shown.fit, "2 states in a, b and c"),
        ("subjects", shown.fit, "Each dot is the estimate for one id."),
        ("one_state", shown.fit, "The model has one state"),
        ("regression", shown.posterior, "The chains should overlap"),
    ],
)
def test_a_report_is_small_and_needs_no_other_file(reports, name, maker, phrase):
    page = read(path := reports(name, maker))
    assert phrase in page.text
    assert path.stat().st_size < 1_000_000 and page.tags.count("img") >= 7
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert not re.search(r"\bnan\b|\bNone\b|url\(|@import", page.text)


def test_it_opens_with_the_truth_about_each_state(reports):
    opening = read(reports("co2")).text.partition("Each value, in the colour")[0]
    data = shown.data("co2")
    cards = re.findall(
        r"co2 ([\d,]+) \(.*?Share of time (\d+)% Typical stay ([\d.]+) (\w+) Time of day", opening
    )
    for name, (level, share, stay, unit) in zip(["empty", "airing", "occupied"], cards, strict=True):
        inside = data.state == name
        assert float(level.replace(",", "")) == pytest.approx(data.co2[inside].mean(), rel=0.03)
        assert int(share) == pytest.approx(100 * inside.mean(), abs=1.5)
        visits = (inside & ~inside.shift(fill_value=False)).sum()
        minutes = float(stay) * {"minutes": 1, "hours": 60}[unit]
        assert minutes == pytest.approx(5 * inside.sum() / visits, rel=0.2)
    assert "No fault was found." in opening


def test_it_says_when_not_to_trust_it(tmp_path):
    model, data = sj.Model(2, sj.Normal("co2")), shown.data("co2")
    opening = read(model.fit(data, starts=1).report(tmp_path / "a.html")).text
    assert "Use it with care." in opening and "how each value follows from earlier ones" in opening
    stopped = model.fit(data, starts=1, max_iterations=1)
    assert (
        "Do not rely on this yet. The fit did not converge" in read(stopped.report(tmp_path / "b.html")).text
    )


def test_names_stay_text_in_a_report_and_a_notebook(reports):
    fit = shown.fit("text")
    for page in (read(reports("text")), Page(fit._repr_html_()), Page(fit.summary()._repr_html_())):
        assert all(text in page.text for text in (shown.COLUMN, *shown.LEVELS, *shown.NAMES))
        assert not {"script", "i"} & set(page.tags)
    assert shown.COLUMN in Page(fit.check()._repr_html_()).text


def test_in_a_browser_it_fits_a_desktop_and_a_phone(reports):
    browser_path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if browser_path is None:
        pytest.skip("no browser is installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        tab, troubles = playwright.chromium.launch(executable_path=browser_path).new_page(), []
        tab.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))
        for name in ("text", "co2"):
            for width in (1280, 360):
                tab.set_viewport_size({"width": width, "height": 800})
                tab.goto(reports(name).as_uri())
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
                # Text in a figure is legible if the figure keeps over a third of its pixels.
                shrunk = tab.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
                assert min(shrunk) > 0.4 and max(shrunk) <= 1
                assert tab.locator(".verdict").bounding_box()["y"] < 800
        assert tab.locator(".card").count() == 3 and not troubles


def test_the_commands_write_reports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shown.data("counts").to_csv("counts.csv", index=False)
    common = ["counts.csv", "--emission", "Poisson('n')", "--report"]
    assert run(["fit", *common, "fit.html", "--states", "1-2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["states"] == 2
    assert "the best of 2 models tried. AIC chooses 2 states" in read(tmp_path / "fit.html").text
    assert run(["sample", *common, "sample.html", "--states", "few,many", "--draws", "300"]) == 0
    assert "n.rate[many]" in read(tmp_path / "sample.html").text
    for command in ("fit", "sample"):
        assert run([command, *common, "counts.csv", "--states", "2"]) == 2
    assert len(pd.read_csv("counts.csv")) == 400


def test_a_path_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(sj.SojournError, match="no folder"):
        shown.fit("counts").report(tmp_path / "absent" / "report.html")


@pytest.mark.parametrize("maker", [shown.fit, shown.posterior, lambda name: shown.fit(name).hmm])
def test_new_names_reach_every_result_and_change_no_number(maker, tmp_path):
    old, data = maker("counts"), shown.data("counts")
    new = old.rename_states(["few", "lots"]).rename_states({"lots": "many"})
    assert type(new) is type(old) and old.states == [0, 1]
    assert new.score(data) == old.score(data)
    assert new.decode(data).tolist() == old.decode(data).map({0: "few", 1: "many"}).tolist()
    new.save(tmp_path / "model.json")
    for columns in (
        new.filtered(data),
        new.stationary(),
        new.forecast(1, data).states,
        sj.load(tmp_path / "model.json").states,
    ):
        assert list(columns) == ["few", "many"]
    assert "to many" in repr(new) and "to many" in new._repr_html_()
    assert new.plot(data).histogram().legends[0].texts[1].get_text() == "many"


def test_renaming_keeps_known_states_and_each_subjects_effects():
    data = shown.data("counts").assign(seen=lambda f: f.state.map({0: "a", 1: "b"}).where(f.index % 5 == 0))
    fit = sj.Model(["a", "b"], sj.Poisson("n"), known_states="seen").fit(data, starts=1)
    assert fit.rename_states(["b", "a"]).score() == fit.score()
    fit = shown.fit("subjects")
    renamed = fit.rename_states({0: "low"})
    np.testing.assert_array_equal(renamed.smoothed(), fit.smoothed())
    assert renamed.for_group(3).states == ["low", "1"]
    assert "y.mean:sd(id)[low]" in renamed.summary().parameters.index


@pytest.mark.parametrize("names", [["a"], "ab", ["a", "a"], [1, 2], {5: "a"}, {"a", "b"}])
def test_bad_names_are_refused(names):
    with pytest.raises(sj.SojournError):
        shown.fit("counts").rename_states(names)


def test_a_wide_table_of_states_folds_to_fit_a_terminal():
    printed = repr(shown.fit("second_order").hmm)
    assert max(map(len, printed.splitlines())) <= 100
    assert printed.count(" state ") == 2 and printed.count("a,b,c.mean[") == printed.count("a,b,c.cov[") == 3


@pytest.mark.parametrize(
    ("step", "steps", "said"),
    [
        ("5min", 6, "30 minutes"),
        ("5min", 40, "3.3 hours"),
        ("1D", 12.4, "12 days"),
        ("1MS", 7, "7 months"),
        ("1B", 3, "3 working days"),
        (0.5, 9, "4.5 units of t"),
        (None, 2500, "2,500 steps"),
    ],
)
def test_durations_are_said_in_a_fitting_unit(step, steps, said):
    assert words.duration(sj.Model(2, sj.Normal("y"), time="t", step=step)._spec, steps) == said


def test_the_tutorial_simulates_the_example_file():
    page, scope = (shown.BEDROOM.parents[1] / "docs" / "tutorial-co2.md").read_text(encoding="utf-8"), {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], scope)
    pd.testing.assert_frame_equal(
        scope["bedroom"].simulate(50, seed=0), sj.load(shown.BEDROOM).simulate(50, seed=0)
    )


def test_an_effect_that_cannot_be_drawn_does_not_cost_the_report(tmp_path):
    data = shown.data("one_state").assign(day=np.arange(30), x=np.sin(np.arange(30)))
    fit = sj.Model(1, sj.Normal("y", mean="factor(day % 3) + x")).fit(data)
    text = read(fit.report(tmp_path / "report.html")).text
    assert "The effect of day is not drawn" in text and "y.mean in each state, by x." in text
