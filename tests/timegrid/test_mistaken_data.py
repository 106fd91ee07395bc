"""Data that could be taken for something else: rows for sequences, codes for numbers, the end for the start."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sojourn as sj
from sojourn.cli import run
from sojourn.formulas.levels import positions
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.steps import Request

PLAIN = sj.Model(2, sj.Normal("y"))
TRUTH = PLAIN.given({"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [0, 3], "y.sd": 1})
DATA = TRUTH.simulate(120, seed=0)[["y"]]
TIMES = pd.date_range("2024-01-01", periods=120, freq="D")
NUMBER = Request({"y": "number"}, ("y",))


def read(text, **options):
    return sj.read_table(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **options)


@pytest.mark.parametrize("row", [list, tuple, np.array])
@pytest.mark.parametrize("names", [("a",), ("a", "b")])
def test_a_list_of_rows_is_one_sequence(row, names):
    table = np.arange(4.0 * len(names)).reshape(4, -1)
    steps = arrange([row(cells) for cells in table.tolist()], Request(dict.fromkeys(names, "number"), names))
    assert steps.ends.tolist() == [4]
    assert steps.columns["a"].tolist() == table[:, 0].tolist()


@pytest.mark.parametrize(
    ("sites", "from_file"),
    [(["01", "02", "10"], False), (["1", "2", "3"], False), (["01", "02", "10"], True)],
)
def test_digits_as_text_are_levels(sites, from_file):
    data = DATA.assign(site=sites * 40)
    means = data.groupby("site").y.mean().to_numpy()
    fit = sj.Model(1, sj.Normal("y", mean="site")).fit(read(data.to_csv(index=False)) if from_file else data)
    np.testing.assert_allclose(fit.parameters["y.mean:site"][0], means[1:] - means[0], atol=1e-6)
    assert fit.score(data.astype({"site": int})) == pytest.approx(fit.log_likelihood)


def test_digits_as_text_are_numbers_where_a_model_needs_them():
    numbers = DATA.assign(x=np.arange(1, 121))
    text = numbers.astype({"x": str})
    for formula, fitted in (("log(x)", text), ("I(x)", text), ("x", numbers)):
        model = sj.Model(1, sj.Normal("y", mean=formula))
        assert model.fit(fitted).score(text) == pytest.approx(model.fit(numbers).log_likelihood)


def test_a_label_is_matched_as_a_number_only_against_text():
    assert positions(["01", 2, "002", "x", 1], [1, "02"]).tolist() == [0, 1, -1, -1, 0]
    assert positions([1, "01"], ["01", "1"]).tolist() == [1, 0]


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return read(file.getvalue())


@pytest.mark.parametrize("form", [lambda frame: frame, pl.DataFrame.to_arrow, pl.DataFrame.to_dict, parquet])
@pytest.mark.parametrize(("dtype", "levels"), [(pl.Categorical, "abc"), (pl.Enum(list("cab")), "cab")])
def test_levels_do_not_follow_the_order_of_the_rows(form, dtype, levels):
    for cells in ("bcab", "cbac"):
        column = arrange(form(pl.DataFrame({"g": list(cells)}).cast({"g": dtype})), Request({"g": "either"}))
        assert "".join(column.columns["g"].categories) == levels
        assert "".join(column.columns["g"]) == cells


def test_pandas_categories_keep_their_order_through_parquet():
    frame = pd.DataFrame({"g": pd.Categorical(["a", "b"], ["b", "a"])})
    assert read(frame.to_parquet()).g.cat.categories.tolist() == ["b", "a"]


@pytest.mark.parametrize("code", [-999, 9999, -99.9, 999.9, -9999, 99, -32768])
@pytest.mark.parametrize(
    "form", [np.float32, list, pd.Series, lambda y: {"y": y}, lambda y: pa.table({"y": y}), lambda y: [y, y]]
)
def test_a_code_for_missing_is_refused_in_any_container(code, form):
    y = DATA.y.to_numpy(copy=True)
    y[[5, 9]] = code, np.nan
    with pytest.raises(sj.SojournError, match=f"has {code} in row 5.*NaN"):
        arrange(form(y), NUMBER)


@pytest.mark.parametrize("kind", ["either", "label"])
def test_a_code_is_refused_in_covariates_and_categories(kind):
    with pytest.raises(sj.SojournError, match="'x' has -999 in row 2"):
        arrange({"x": [1, 2, -999, 1]}, Request({"x": kind}))


@pytest.mark.parametrize(
    "y",
    [
        np.arange(-999, 0),
        np.arange(1000),
        np.arange(100),
        [400, 450, 999],
        [9999],
        [0, 12, 30, 99],
        [-99.9, -60, 5],
    ],
)
def test_a_value_among_its_like_is_no_code(y):
    assert arrange(y, NUMBER).columns["y"].tolist() == list(y)


def test_a_tracker_takes_a_wild_code_as_missing():
    tracker = TRUTH.tracker()
    tracked = [tracker.update(y) for y in (0.1, 0.2, -999)]
    np.testing.assert_allclose(tracked, TRUTH.filtered([0.1, 0.2, np.nan]))
    assert tracker.flags == ("y: out of range",)
    deep = PLAIN.given(dict(TRUTH.parameters) | {"y.mean": [-1000, 0]}).tracker()
    assert deep.update(-999)[0] == 1 and not deep.flags


def test_a_code_after_a_gap_reaches_no_lag():
    hmm = sj.Model(2, sj.Normal("y", ar=1)).given(dict(TRUTH.parameters) | {"y.ar": 0.5})
    tracker = hmm.tracker()
    tracked = [tracker.update(y) for y in (0.1, 0.2, np.nan, -999, 0.3, 0.1)]
    np.testing.assert_allclose(tracked, hmm.filtered([0.1, 0.2, np.nan, np.nan, 0.3, 0.1]))


def test_a_value_can_be_declared_real():
    data = DATA.assign(y=DATA.y.mask(DATA.index == 3, 9999))
    text = data.to_csv(index=False)
    data.attrs["sojourn.real_values"] = True
    for table in (data, [data, data], data.y, read(text, missing="NA")):
        assert arrange(table, NUMBER).columns["y"][3] == 9999
    with pytest.raises(sj.SojournError, match="--missing=9999"):
        read(text, columns="y", missing="unavailable")
    table = read(text)  # its owner may be about to recode it
    with pytest.raises(sj.SojournError, match="--missing=9999"):
        TRUTH.score(table)


@pytest.mark.parametrize(
    "data",
    [
        DATA.assign(when=TIMES),
        DATA.assign(when=TIMES.astype(str)),
        DATA.assign(when=TIMES.strftime("%m/%d/%Y")),
        DATA.assign(when=TIMES.strftime("%b %d, %Y")),
        DATA.assign(when=TIMES.date),
        DATA.assign(year=np.arange(1900, 2020)),
        DATA.set_index(TIMES),
        DATA.y.set_axis(TIMES.to_period()),
        pl.from_pandas(DATA.assign(when=TIMES)),
        DATA.assign(when=TIMES).to_records(index=False),
    ],
)
def test_rows_that_are_newest_first_are_refused(data):
    assert TRUTH.score(data) == TRUTH.score(DATA)
    for table in (data[::-1], [data[::-1], data]):
        with pytest.raises(sj.SojournError, match="run backwards"):
            TRUTH.score(table)


@pytest.mark.parametrize("junk", [3, [], [[1], [1, 2]], ["2024-01-01", None, 3.0], {"a": 1}, np.ones((2, 2))])
def test_a_column_that_no_model_reads_may_hold_anything(junk):
    assert len(arrange({"y": [1, 2, 3], "time": junk}, NUMBER)) == 3


def test_the_order_is_judged_within_sequences():
    request = Request({"y": "number"}, ("y",), sequence=("id",))
    panel = DATA.assign(id=np.arange(120) // 2, when=TIMES)
    with pytest.raises(sj.SojournError, match="time='when'"):
        arrange(panel.assign(when=np.tile(TIMES[[1, 0]], 60)), request)
    assert len(arrange(panel.assign(when=TIMES[::-2].repeat(2)), request)) == 120
    assert len(arrange(panel.assign(due=TIMES[::-1]), request)) == 120


def test_averaged_phases_go_round_the_cycle():
    model = sj.Model(1, sj.Normal("y", mean="cyclic(wind, period=360)"), time="t", step=2)
    steps = arrange({"t": range(4), "y": range(4), "wind": [350, 20, 100, 120]}, model._spec.request)
    assert steps.columns["wind"] == pytest.approx([5, 110])


def test_a_table_can_be_edited():
    frame = DATA.assign(n=1, when=TIMES, site="a")
    for content in (frame.to_csv(index=False), frame.to_parquet()):
        table = read(content)
        table.loc[0, :] = table.loc[1, :]
        assert table.loc[0].tolist() == table.loc[1].tolist()


def test_notes_from_reading_reach_the_summary_and_the_report(tmp_path):
    fit = PLAIN.fit(read(DATA.assign(n=1).to_csv(index=False).replace("\n", "\n\n", 3)), starts=1)
    assert sum("Skipped 2 empty rows" in note for note in fit.summary().notes) == 1
    fit.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("Skipped 2 empty rows") == 1


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TRUTH.save("model.json")
    return lambda words: (run(words.split()), capsys.readouterr())


def test_the_command_says_once_what_reading_skipped(command, tmp_path):
    (tmp_path / "a.csv").write_text(DATA.assign(n=1).to_csv(index=False).replace("\n", "\n\n", 3))
    for words in ("decode model.json a.csv", "fit a.csv --emission y --states 2 --starts 1 --json"):
        _, printed = command(words)
        assert (printed.out + printed.err).count("Skipped 2 empty rows") == 1
    assert json.loads(printed.out)["notes"][0].startswith("Skipped")


@pytest.mark.parametrize("file", ["iso.csv", "dotted.csv", "typed.parquet"])
def test_the_command_refuses_a_file_that_is_newest_first(command, file):
    def write(rows):
        rows.to_csv("iso.csv", index=False)
        rows.to_csv("dotted.csv", index=False, date_format="%d.%m.%Y")
        rows.to_parquet("typed.parquet")

    write(DATA.assign(Zeit=TIMES)[::-1])
    for words in (f"fit {file} --emission y --states 2", f"decode model.json {file}"):
        code, printed = command(words)
        assert code == 2 and "'Zeit' run backwards" in printed.err and "--time" in printed.err
    write(DATA.assign(Zeit=TIMES))
    assert command(f"decode model.json {file}")[1].out.startswith("y,state,")


def test_a_limit_of_censoring_is_no_missing_code():
    co2 = np.append(np.random.default_rng(0).normal(800, 100, 50), 9999)
    values = {"transitions": [[1]], "co2.mean": 800, "co2.sd": 3000}
    assert np.isfinite(sj.Model(1, sj.Normal("co2", censored_above=9999)).given(values).score(co2))
    with pytest.raises(sj.SojournError, match="9999"):
        sj.Model(1, sj.Normal("co2")).given(values).score(co2)


def test_a_value_that_the_model_expects_is_no_code():
    moves = {"transitions": [[0.9, 0.1], [0.1, 0.9]]}
    counts = sj.Model(2, sj.Poisson("y")).given({**moves, "y.rate": [2, 100]})
    assert counts.decode({"y": [1, 2, 0, 3, 99]}).tolist() == [0, 0, 0, 0, 1]
    signal = sj.Model(2, sj.Normal("y")).given({**moves, "y.mean": [-95, -40], "y.sd": 5})
    assert signal.decode({"y": [-41, -38, -45, -99]}).tolist() == [1, 1, 1, 0]
    for model, y in [(counts, [1, 2, 0, 3, 9999]), (counts, [1, 2, -99]), (signal, [-41, -38, -999])]:
        with pytest.raises(sj.SojournError, match="marks a missing value"):
            model.decode({"y": y})


def test_neighbouring_codes_do_not_vouch_for_each_other():
    with pytest.raises(sj.SojournError, match="has -999"):
        sj.Model(2, sj.Normal("y")).fit({"y": [1, 2, -999, 3, -998, 2, 1, 4]})


def test_newest_first_is_seen_in_dates_with_short_years():
    days = pd.date_range("2020-10-01", periods=60)[::-1].strftime("%m/%d/%y")
    with pytest.raises(sj.SojournError, match="newest first"):
        sj.Model(2, sj.Normal("y")).fit(pd.DataFrame({"when": days, "y": np.sin(np.arange(60))}))
