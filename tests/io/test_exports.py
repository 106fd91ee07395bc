"""Files in the layouts and formats of instruments, services and other programs. All values are simulated."""

import datetime
import decimal
import io
import json
import lzma
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import rdata

import sojourn as sj
from sojourn.cli import run
from sojourn.timegrid.rows import NOTES

ROWS = 40
TABLE = pd.DataFrame(
    {
        "time": pd.date_range("2024-02-01 22:00", periods=ROWS, freq="30min", unit="us"),
        "site": ["north", "south"] * (ROWS // 2),
        "y": np.random.default_rng(0).normal(np.repeat([10, 20], ROWS // 2)).round(3),
    }
)
PLAIN = TABLE.to_csv(index=False)
BODY = PLAIN.partition("\n")[2]


def read(content, *arguments, **options):
    content = content.encode() if isinstance(content, str) else content
    return sj.read_table(io.BytesIO(content), *arguments, **options)


def assert_is_table(found, expected=TABLE):
    assert {name: cells.tolist() for name, cells in found.items()} == expected.to_dict("list")


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def parquet(table, **options):
    pq.write_table(pa.table(table), file := io.BytesIO(), **options)
    return file.getvalue()


def zipped(path, **members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


RECORDS = json.loads(TABLE.astype({"time": str}).to_json(orient="records"))
LAYOUTS = {
    "logger": '"TOA5","Plot","CR1000","7","Std.3","CPU:a.CR1","11","Half"\n"time","site","y"\n'
    '"TS","","C"\n"","Smp","Avg"\n' + BODY,
    "levels of names": "Price,site,y\nTicker,XYZ,XYZ\ntime,,\n" + BODY,
    "survey": 'time,site,y\nStart,Where are you?,How warm is it?\n"{""id"":1}","{""id"":2}","{""id"":3}"\n'
    + BODY,
    "dashes": "time,site,y\n-,-,-\n" + BODY,
    "pasted with units": "time,site,y\n,,(C)\n"
    + BODY.replace("\n2024-02-02 04", "\ntime,site,y\n,,(C)\n2024-02-02 04", 1),
    "totals in any language": PLAIN + f"Yhteensä,,{TABLE.y.sum()}\n",
    "unnamed index": TABLE.set_index("time").rename_axis(None).to_csv(),
    "unnamed index in Parquet": TABLE.set_index("time").rename_axis(None).to_parquet(),
    "JSON": json.dumps(RECORDS, indent=1),
    "JSON lines": "\n".join(map(json.dumps, RECORDS)) + "\n",
    "JSON in an envelope": json.dumps({"unit": "C", "days": [{"n": 1}], "set": {"data": RECORDS}}),
    "JSON of lists": json.dumps(TABLE.astype({"time": str}).to_dict("list") | {"at": {"place": [52, 13]}}),
    "JSON of columns": TABLE.astype({"time": str}).to_json(),
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("columns", [None, list(TABLE)])
def test_layouts(name, columns):
    assert_is_table(read(LAYOUTS[name], columns))


def test_names_that_repeat_take_the_level_below():
    table = read(
        "Price,Close,Close\nTicker,AB,CD\nDate,,\n" + BODY.replace("north", "1").replace("south", "2")
    )
    assert list(table) == ["Date", "Close AB", "Close CD"]


@pytest.mark.parametrize("name", ["a.zip", "a.csv.xz", "a.dta", "A.SAV", "a.rds", "a.feather"])
def test_formats(name, tmp_path):
    path, factors = tmp_path / name, TABLE.astype({"site": "category"})
    codes = TABLE.assign(site=factors.site.cat.codes.astype(float))
    labels = {"site": {0: "north", 1: "south"}, "y": {99: "refused"}}
    expected = TABLE.drop(columns="time") if name == "a.rds" else TABLE
    {
        ".zip": lambda: zipped(path, **{"readme.txt": "y\n1\n", "__MACOSX/._a.csv": "", "data/a.csv": PLAIN}),
        ".xz": lambda: path.write_bytes(lzma.compress(PLAIN.encode())),
        ".dta": lambda: factors.to_stata(path, write_index=False),
        ".SAV": lambda: pyreadstat.write_sav(codes, path, variable_value_labels=labels),
        ".rds": lambda: rdata.write_rds(path, factors.drop(columns="time")),
        ".feather": lambda: factors.to_feather(path),
    }[path.suffix]()
    assert_is_table(sj.read_table(path), expected)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(sj.SojournError, match="damaged"):
        sj.read_table(path)


def test_a_scale_that_is_labelled_in_part_stays_numbers(tmp_path):
    labels = {"mood": {1: "low", 3: "high"}}
    pd.DataFrame({"mood": [1, 2, 3]}).to_stata(tmp_path / "a.dta", value_labels=labels)
    assert sj.read_table(tmp_path / "a.dta").mood.tolist() == [1, 2, 3]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_values_may_share_a_label(suffix, tmp_path):
    labels = {"job": {1: "work", 2: "other", 3: "other"}, "sex": {1: "m", 2: "f"}}
    codes = pd.DataFrame({"job": [1, 2, 3, np.nan], "sex": [1, 2, 1, 2]})
    getattr(pyreadstat, f"write_{suffix}")(codes, tmp_path / f"a.{suffix}", variable_value_labels=labels)
    table = sj.read_table(tmp_path / f"a.{suffix}")
    assert table.job.tolist() == ["work", "other", "other", np.nan]
    assert table.sex.cat.categories.tolist() == ["m", "f"]


@pytest.mark.parametrize("width", [1, 3])
def test_a_start_time_and_a_rate_above_the_readings_are_no_data(width):
    cells = ["1495437325.000000", "32.000000", *map(str, TABLE.y)]
    table = read("".join(", ".join([cell] * width) + "\n" for cell in cells), "1")
    assert table["1"].tolist() == TABLE.y.tolist()


def test_a_first_row_that_counts_up_could_be_names_or_values():
    with pytest.raises(sj.SojournError, match=r"Row 1 \(1, 2, 3\) could hold names or values"):
        read("1,2,3\n2,2,1\n3,1,4\n1,1,2\n", "1")
    assert read("1,2,3\n2.5,2,1\n3.5,1,4\n1.5,1,2\n", "1")["1"].tolist() == [2.5, 3.5, 1.5]


def test_a_reader_that_is_absent_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    (tmp_path / "a.rds").write_bytes(b"x")
    with pytest.raises(sj.SojournError, match=r"sojourn\[formats\]"):
        sj.read_table(tmp_path / "a.rds")


def test_a_zip_of_several_tables_asks_which(tmp_path):
    zipped(tmp_path / "a.zip", **{"a.csv": "y\n1\n", "b.csv": PLAIN})
    with pytest.raises(sj.SojournError, match=r"'a\.csv', 'b\.csv'.*--sheet"):
        sj.read_table(tmp_path / "a.zip")
    assert_is_table(sj.read_table(tmp_path / "a.zip", sheet="b.csv"))


def test_columns_without_a_header_go_by_number():
    text = "--- Device 7 ---\nStart Date 1/2/2024\n-----\n1,3,4,0\n5,6,7,0\n189,185,199,3\n2,1,1,0\n"
    assert read(text, ["1", "3"]).to_dict("list") == {"1": [1, 5, 189, 2], "3": [4, 7, 199, 1]}
    for columns in (None, "axis1", "189"):
        with pytest.raises(sj.SojournError, match="no header"):
            read(text, columns)
    assert read("0,1\n5,6\n7,9\n", "1")["1"].tolist() == [6, 9]  # as pandas writes an array


@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "UTF8"])
def test_a_comment_does_not_choose_the_encoding(encoding):
    content = "# charset=windows-1252\ny\nZürich\n".encode(encoding or "utf-8")
    assert read(content, "y", encoding=encoding).y.tolist() == ["Zürich"]


IDS = [2**62 + 1, 2**62 + 2, None, 2**62 + 3]


@pytest.mark.parametrize("labels", [(), "id"])
@pytest.mark.parametrize(
    "content",
    [
        parquet({"id": IDS}),
        parquet({"id": pa.array([n and decimal.Decimal(n) for n in IDS], pa.decimal128(20))}),
        "id,y\n" + "".join(f"{n or ''},1\n" for n in IDS),
        "id,y\n" + "".join(f"{(n and n * 100 + 1) or ''},1\n" for n in IDS),
        json.dumps([{"id": n} for n in IDS]),
    ],
    ids=range(5),
)
def test_long_ids_stay_distinct(content, labels):
    ids = read(content, "id", labels=labels).id
    assert (ids.nunique(), ids.isna().sum()) == (3, 1)


def test_parquet_categories_take_missing_and_old_stamps_keep_their_year():
    old = [datetime.datetime(1600, 1, day) for day in (1, 2, 3)]
    cells = {"t": old, "kind": pa.array(["a", "none", "b"]).dictionary_encode()}
    table = read(parquet(cells, use_deprecated_int96_timestamps=True, store_schema=True), missing="none")
    assert table.t.tolist() == old
    assert table.kind.isna().tolist() == [False, True, False]


def test_a_partitioned_folder_comes_in_the_order_of_its_numbers(tmp_path):
    table = TABLE.assign(month=np.arange(ROWS) // 3)
    table.to_parquet(tmp_path / "data", partition_cols=["month"])
    assert_is_table(sj.read_table(tmp_path / "data"), table)


def test_a_file_too_large_for_memory_is_not_called_damaged(monkeypatch):
    def full(*_):
        raise pa.ArrowMemoryError("malloc failed")

    monkeypatch.setattr("sojourn.io.reading.typed.sheet_of", full)
    with pytest.raises(sj.SojournError, match="too large for the memory"):
        read(TABLE.to_parquet())


def test_a_formula_without_a_value_is_refused_where_it_is_read():
    rows = [[n, n + 0.5, f"=B{n + 1}*2"] for n in range(1, 21)]
    content = saved(workbook(["n", "x", "y"], *rows, ["Total", "=SUM(B2:B21)"]))
    assert read(content, "x").x.tolist() == [row[1] for row in rows]
    with pytest.raises(sj.SojournError, match=r"Cell C2 .* no stored value"):
        read(content, "y")
    with pytest.raises(sj.SojournError, match="Cell A2 "):
        read(saved(workbook(["y"], ["=1+1"], ["=2+2"])), "y")


def test_durations_run_past_a_day():
    hours = [datetime.timedelta(hours=hour) for hour in range(20, 50)]
    times = read(saved(workbook(["t", "y"], *[[hour, 1] for hour in hours])), time="t").t
    assert (times - times[0]).tolist() == [hour - hours[0] for hour in hours]


@pytest.mark.parametrize("cell", ["XFD5000", "B1048576"])
def test_a_far_cell_is_refused_before_the_sheet_is_laid_out(cell):
    book = workbook(["y"], [1], [2])
    book.active[cell] = "x"
    with pytest.raises(sj.SojournError, match=f"Cell {cell} "):
        read(saved(book), "y")


LONG = "entity,room,state\nco2,1,500\ndoor,1,on\nco2,1.0,unavailable\nco2,2,700\ndoor,2,off\nco2,1,520\n"


def test_where_picks_rows_before_cells_are_read():
    table = read(LONG, "state", where={"Entity": "co2", "room": 1})
    np.testing.assert_array_equal(table.state, [500, np.nan, 520])
    assert len(read(LONG, where={"entity": ["co2", "door"], "room": 2})) == 2
    assert read(TABLE.to_parquet(), "y", where={"site": "north"}).y.tolist() == TABLE.y[::2].tolist()
    with pytest.raises(sj.SojournError, match=r"'co3'\. Did you mean 'co2'"):
        read(LONG, where={"entity": "co3"})
    with pytest.raises(sj.SojournError, match="row 7 of the file has 'oops'"):
        read(LONG.replace("520", "oops"), "state", where={"entity": "co2"})


WIDE = pd.DataFrame(
    {"id": [7, 8], "sex": ["f", "m"], "s1": ["a", "b"], "s10": ["c", None], "s2": "b", "pay_2": [5, 6]}
)


@pytest.mark.parametrize("content", [WIDE.to_csv(index=False), WIDE.to_parquet()], ids=["text", "Parquet"])
def test_melt_orders_and_aligns_the_waves(content):
    table = read(content, melt={"status": "s*", "pay": "pay*"})
    assert table.fillna({"status": "", "pay": 0}).to_dict("list") == {
        "id": [7, 7, 7, 8, 8, 8],
        "sex": list("fffmmm"),
        "wave": [1, 2, 10] * 2,
        "status": ["a", "b", "c", "b", "b", ""],
        "pay": [0, 5, 0, 0, 6, 0],
    }
    listed = read(content, ["row", "x"], melt={"x": ["s2", "s1"]})
    assert (listed.x.tolist(), listed.row.nunique()) == (list("babb"), 2)
    with pytest.raises(sj.SojournError, match=r"like 'wave\*'"):
        read(content, melt={"status": "wave*"})


def test_melt_takes_years_as_names():
    table = read("land,2019,2020,2021\nA,1,5,3\nB,4,5,9\n", melt={"y": "*"})
    assert table.loc[3].tolist() == ["B", 2019, 4]


def test_a_date_and_a_time_of_day_are_joined():
    split = TABLE.assign(time=TABLE.time.dt.strftime("%H:%M"), day=TABLE.time.dt.strftime("%d/%m/%Y"))
    typed = TABLE.assign(time=TABLE.time.dt.time, day=TABLE.time.dt.date)
    hmm = sj.Model(1, sj.Normal("y"), time="day").given({"y.mean": 15, "y.sd": 5})
    for content in (split.to_csv(index=False), typed.to_parquet()):
        assert read(content, "y", time=["day", "time"]).day.tolist() == TABLE.time.tolist()
        assert hmm.score(read(content, "y", time="day")) == hmm.score(TABLE.rename(columns={"time": "day"}))


@pytest.mark.parametrize("last", ["oops,north,15", ",north,15", "\n2024-02-02 18:00:00,north,15"])
def test_a_last_row_like_the_others_is_kept(last):
    table = read(PLAIN.replace("time", "x") + last + "\n", "y")
    assert len(table) == ROWS + ("oops" not in last)
    assert ("footer" in table.attrs.get(NOTES, "")) == ("oops" in last)


def test_the_command_selects_melts_and_refits_from_a_start_alone(tmp_path, monkeypatch, capsys):
    def fit(line):
        assert run(["fit", *line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    y = np.random.default_rng(0).normal(np.cumsum(np.arange(120) % 7 == 0) % 2 * 5.0).round(2)
    long = pd.DataFrame({"id": np.arange(120) // 12, "wave": np.arange(120) % 12, "y": y, "arm": "a"})
    long.to_csv("long.csv", index=False)
    wide = long.pivot(index="id", columns="wave", values="y").add_prefix("w")
    pd.concat([wide.assign(arm="a"), (wide + 9).assign(arm="b")]).to_csv("wide.csv")
    model = "--emission Normal('y',shared=['sd']) --states low,high --sequence id --time wave --stay wave"
    first = fit(f"wide.csv --where arm=a --melt y=w* {model} --save old.json")
    assert first["log_likelihood"] == pytest.approx(sj.load("old.json").score(long))
    assert fit("wide.csv --start old.json")["log_likelihood"] == pytest.approx(first["log_likelihood"])
    again = fit("long.csv --start old.json --where= --melt= --save new.json")
    assert again["log_likelihood"] == pytest.approx(first["log_likelihood"])
    assert sj.load("new.json").states == ["low", "high"]
    assert fit("long.csv --start new.json --initial free")["n_parameters"] == first["n_parameters"] + 1
    assert fit("long.csv --start old.json --emission y")["states"] == 2


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("id,y\n" + "".join(f"{k // 5 if k < 30 else '5b'},{k % 7}\n" for k in range(35)), 35),
        ("id,y\nP0,student\n" + "".join(f"P{k // 2 + 1},{'ab'[k % 2]}\n" for k in range(30)), 31),
        ("n,y\nNA,NA\n" + "".join(f"{k},{k % 7}\n" for k in range(30)), 31),
        ("n,y,note\n" + "".join(f"{k},{k % 7}{',door' * (k == 7)}\n" for k in range(30)), 30),
        ('n,y,note\n1,1,\n2,2,"Hi,\nwell, I slept, ate\nand left"\n3,3,\n', 3),
        ("id,y\n" + "a,1\nb,2\n" * 10 + "Min,1\nMax,2\nAvg,1.5\n", 20),
        ("id,y\n" + "a,1\nb,2\n" * 10 + "Gesamtsumme,30\n", 20),
        ("#group,false\n,y\n,1\n,2\n,3\n\n#group,false\n,y\n,4\n,5\n", 5),
        ('[{"page": 1}, [{"y": 1}, {"y": 2}]]', 2),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("columns", [None, "y"])
def test_rows_that_resemble_a_margin_are_told_from_one(text, rows, columns):
    assert len(read(text, columns).y) == rows


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        (PLAIN + "\nAnnual\n" + PLAIN, "y", "Another table begins in row 43"),
        ("21,04\n22,46\n20,99\n", "1", "decimal comma"),
        (json.dumps({"sleep": RECORDS, "steps": RECORDS[1:]}), "y", "'sleep', 'steps'"),
    ],
    ids=range(3),
)
def test_what_could_be_read_in_two_ways_is_refused(text, column, message):
    with pytest.raises(sj.SojournError, match=message):
        read(text, column)


def test_early_rows_with_holes_are_data_without_a_header():
    assert read("1.5,NaN,NaN\n2.5,3,4\n4.5,NaN,NaN\n" + "7.5,1,9\n" * 9, "1")["1"][:3].tolist() == [
        1.5,
        2.5,
        4.5,
    ]


@pytest.mark.parametrize(
    "spelling", ["%Y年%m月%d日 %H:%M", "%F %T:000", "%d-%b-%y %I.%M.%S.000000 %p", "%d%b%Y:%T"]
)
def test_stamps_of_other_programs(spelling):
    assert_is_table(
        read(TABLE.assign(time=TABLE.time.dt.strftime(spelling)).to_csv(index=False), time="time")
    )


def test_times_of_day_do_not_make_months_into_days():
    months = pd.date_range("2015", periods=48, freq="MS")
    text = pd.DataFrame({"d": months.strftime("%d/%m/%Y"), "h": months.strftime("%m:15"), "y": 1}).to_csv()
    assert read(text, "y", time=["d", "h"]).d.dt.normalize().tolist() == months.tolist()


def test_value_labels_follow_missing_codes_and_labels(tmp_path):
    labels = {name: {1: "work", 2: "home", -9: "refused"} for name in ("w1", "w2")}
    frame, path = pd.DataFrame({"w1": [1.0, -9], "w2": [2.0, 3]}), tmp_path / "a.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels)
    melted = sj.read_table(path, "s", labels="s", melt={"s": "w*"}, missing=-9).s
    assert melted.astype(object).fillna("").tolist() == ["work", "home", "", "3"]
    assert sj.read_table(path, "w1", codes="w1").w1.tolist() == [1, -9]


def test_a_formula_is_found_in_its_own_sheet_whatever_the_parts_are_called():
    book = workbook(["y"], [1], [2])
    book.create_sheet("Sums").append(["z"])
    book["Sums"].append(["=1+1"])
    with zipfile.ZipFile(io.BytesIO(saved(book))) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            texts = (name, old.read(name).decode())
            new.writestr(*(text.replace("sheet1.", "data.").replace("sheet2.", "sheet1.") for text in texts))
    assert read(file.getvalue(), "y").y.tolist() == [1, 2]
    with pytest.raises(sj.SojournError, match="Cell A2 "):
        read(file.getvalue(), "z")
