"""The same data give the same table, however a file spells them."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from sojourn.errors import SojournError
from sojourn.io.reading import read_table
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.rows import NOTES
from sojourn.timegrid.steps import Request

ROWS = 30
TABLE = pd.DataFrame(
    {
        "time": pd.date_range("2024-03-04", periods=ROWS, freq="3h", unit="us"),
        "site": ["Zürich", "Genève, Lac"] * (ROWS // 2),
        "count": 900 + 17 * np.arange(ROWS),
        "co2": np.where(np.arange(ROWS) == 5, np.nan, 950.25 + 10.5 * np.arange(ROWS)),
    }
)
PLAIN = TABLE.to_csv(index=False)
HEADER, BODY = PLAIN.split("\n", 1)


def read(content, *arguments, **options):
    return read_table(
        io.BytesIO(content.encode() if isinstance(content, str) else content), *arguments, **options
    )


def spelt(thousands, decimal, separator):
    marks = str.maketrans({",": thousands, ".": decimal})
    cells = {
        name: TABLE[name].map(lambda x: f"{x:,}".translate(marks), "ignore") for name in ("count", "co2")
    }
    return TABLE.assign(**cells).to_csv(index=False, sep=separator)


def workbook(**sheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return buffer.getvalue()


def from_r(separator):
    return TABLE.set_axis([str(row + 1) for row in range(ROWS)]).to_csv(
        index_label=False, sep=separator, quoting=2, na_rep="NA"
    )


FILES = {
    "plain": PLAIN,
    "semicolons, decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "bars": TABLE.to_csv(index=False, sep="|"),
    "thousands commas": spelt(",", ".", ","),
    "thousands points": spelt(".", ",", ";"),
    "thousands spaces": spelt("\u202f", ",", ";"),
    "thousands apostrophes": spelt("'", ".", ";"),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "UTF-16": TABLE.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "Windows": PLAIN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "title": 'co2\n"Station 7, roof\n\n' + PLAIN,
    "details": "Variable,co2,,\nExported,2024-05-01,,\n,,,\n" + PLAIN,
    "units": f"{HEADER}\n,,-,ppm\n{BODY}",
    "empty rows": PLAIN.replace("\n", "\n\n", 3).replace("\n2024-03-06", "\n,,,\n  \n2024-03-06", 1)
    + ",,,\n",
    "comments": "# logger 7\n" + PLAIN.replace("\n2024-03-06", "\n# battery changed\n2024-03-06", 1),
    "pasted": PLAIN.replace("\n2024-03-06", f"\n{HEADER}\n2024-03-06", 1),
    "total": PLAIN + "Total,,34395,1\n",
    "bare total": PLAIN + f",,{TABLE['count'].sum()},\n",
    "footer": PLAIN + "\nExported by the logger, version 2\nRows,30\n",
    "dated footer": PLAIN + "Generated 2024-05-01\n",
    "statistics": PLAIN + "Mean,,1146.5,1100\nMax,,1393,1254\n",
    "short rows": PLAIN.replace(",\n", "\n"),
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "spaces": PLAIN.replace(",", " , ").replace(" ,  Lac", ", Lac"),
    "letter case": HEADER.upper() + "\n" + BODY,
    "R write.csv": TABLE.to_csv(quoting=2, na_rep="NA"),
    "R write.table": from_r(" "),
    "R write.table with commas": from_r(","),
    **{
        f"missing as {word}": TABLE.to_csv(index=False, na_rep=word)
        for word in ("NaN", "#N/A", "-", ".", "null")
    },
    "xlsx": workbook(Notes=pd.DataFrame({"Read me": ["co2", "is in ppm"]}), Data=TABLE),
    "Parquet": TABLE.to_parquet(),
    "Parquet with an index": TABLE.set_index("time").to_parquet(),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("columns", [list(TABLE), ["co2"], None])
def test_every_spelling_gives_the_same_table(name, columns):
    table = read(FILES[name], columns).rename(columns=str.lower)
    pd.testing.assert_frame_equal(table, TABLE[columns or list(TABLE)], check_like=columns is None)


def test_paths_compression_and_standard_input(tmp_path, monkeypatch):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FILES["xlsx"])))
    for source in (tmp_path / "a.csv.gz", "-"):
        pd.testing.assert_frame_equal(read_table(source), TABLE)
    with pytest.raises(SojournError, match="No such file"):
        read_table(tmp_path / "b.csv")


@pytest.mark.parametrize(
    ("freq", "spelling"),
    [
        *[
            ("3h", f"{date} {time}")
            for date in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%d-%b-%Y", "%a, %B %d, %Y")
            for time in ("%H:%M", "%I:%M:%S %p")
        ],
        *[("3h", spelling) for spelling in ("%Y%m%dT%H%M%S", "%d.%m.%Y %H.%M.%S", "%m/%d/%Y %I %p", "%c")],
        *[("D", spelling) for spelling in ("%d/%m/%y", "%m/%d/%y", "%d%b%Y", "%Y.%m.%d")],
        *[
            ("MS", spelling)
            for spelling in ("%d/%m/%Y", "%m/%d/%Y", "%Y-%m", "%m/%Y", "%b %Y", "%b-%y", "%YM%m")
        ],
        *[("QS", "%d/%m/%Y"), ("YS", "%d/%m/%Y"), ("W-MON", "%G-W%V")],
    ],
)
def test_spellings_of_dates(freq, spelling):
    time = pd.date_range("2024-03-04", periods=40, freq=freq)
    content = pd.DataFrame({"t": time.strftime(spelling), "y": 1}).to_csv(index=False)
    assert read(content, ["y"], time="t")["t"].tolist() == time.tolist()


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["1954Q3", "1954Q4"], "1954-07-01"),
        (["Q3 1954", "Q4 1954"], "1954-07-01"),
        (["3. März 2024", "4. März 2024"], "2024-03-03"),
        (["31/12/68", "01/01/69"], "1968-12-31"),
        (["2024-01-01 24:00", "2024-01-02 01:00"], "2024-01-02"),
        (["2024-01-01T01:00:00+0100", "2024-01-01T02:00:00+0100"], "2024-01-01 00:00Z"),
        (["2024-01-01 01:00:00.5 CET", "2024-01-01 01:00:01 CET"], "2024-01-01 00:00:00.5Z"),
    ],
)
def test_rarer_dates(cells, first):
    assert read("t;y\n" + "".join(f"{cell};1\n" for cell in cells))["t"][0] == pd.Timestamp(first)


def test_changing_offsets_keep_the_local_clock():
    table = read("t;y\n27/10/2024 02:30 +02:00;1\n27/10/2024 02:00 +01:00;2\n;\n27/10/2024 02:30 +01:00;3\n")
    steps = arrange(table, Request({"y": "number"}, time="t"))
    assert steps.step == "30min"
    assert steps.time.strftime("%H:%M").tolist() == ["02:30", "02:00", "02:30"]


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("y\n1,5\n2,25\n", {}, [1.5, 2.25]),
        ('y\n1\n""\n3\n', {}, [1, None, 3]),
        ("y\n1\n\n3\n", {}, [1, 3]),
        ("y\n1\n\n3\n\n", {"keep_empty_rows": True}, [1, None, 3]),
        ("x,y\n1,1\n2,\n3,3\n", {}, [1, None, 3]),
        ('"y"\n"1" 5\n"2" 7\n', {}, [5, 7]),
        ("x   y\n1   5\n2  17\n", {}, [5, 17]),
        ("n x y z\n" + '1 "" 5\n' + '2 "a, b" 7 0\n' * 9, {}, [5] + [7] * 9),
        ("x;y\na;987\nb;1.234\nc;55\n", {}, [987, 1234, 55]),
        ("x;y\n0,5;1.234\n", {}, [1234]),
        ("x;y\na;1,234\n", {}, [1.234]),
        ("x,y\na,1.234\n", {}, [1.234]),
        ('y\n12.5%\n(3)\n\u22124\n"$1,200.50"\n1E3\n', {}, [0.125, -3, -4, 1200.5, 1000]),
        ('t,"x\n(m)",y\n0,1,5\n', {}, [5]),
        ("# x y\n1 5\n2 7\n", {}, [5, 7]),
        ("| x | y |\n|---|---|\n| 1 | 5 |\n| 2 | 7 |\n", {}, [5, 7]),
        ("id,y\nAnn,1\nAnn,2\nMax,3\n", {}, [1, 2, 3]),
        ("y\nTRUE\nfalse\n", {}, [True, False]),
        ("y\nnone\nmild\nNA\n-\n", {}, ["none", "mild", None, None]),
        ("y\nNA\nEU\n", {"missing": ""}, ["NA", "EU"]),
        ("y\n+\n-\n", {}, ["+", "-"]),
        ("y\nAA\nAa\naa\n", {}, ["AA", "Aa", "aa"]),
        ("d,y\n1,y\n2,n\n3,y\n", {}, ["y", "n", "y"]),
        ("y\ny\nn\ny\n", {}, ["y", "n", "y"]),
        ("y\na\nb\na\nb\nc\n", {}, list("ababc")),
        ("y\n1\n2\n3+\n", {"labels": "y"}, ["1", "2", "3+"]),
        ("y\nnone\n1\n2\nNA\n", {"labels": "y"}, ["none", "1", "2", None]),
        ("y\n1\n1.0\n2\n", {"labels": "y"}, [1, 1, 2]),
        ("y\n1.1\n1.10\n", {"labels": "y"}, ["1.1", "1.10"]),
    ],
)
def test_cells(content, options, values):
    assert [None if pd.isna(value) else value for value in read(content, "y", **options)["y"]] == values


@pytest.mark.parametrize(
    ("content", "flag", "options", "first"),
    [
        (
            "y\n01/02/2024\n02/02/2024\n03/02/2024\n",
            "--day-first",
            {"day_first": True},
            pd.Timestamp("2024-02-01"),
        ),
        ("y\n01/02/2024\n", "--no-day-first", {"day_first": False}, pd.Timestamp("2024-01-02")),
        ("x;y\na;1.234\nb;2.345\n", "--decimal", {"decimal": ","}, 1234),
        ('x,y\na,"1,234"\nb,"2,345"\n', "--decimal", {"decimal": ","}, 1.234),
        ("y\n5\n-999\n7\n", "--missing=-999", {"missing": -999}, 5),
        ("y\nlow\nLow\nlow\n", "--exact-labels", {"exact_labels": True}, "low"),
        (workbook(a=pd.DataFrame({"y": [1]}), b=pd.DataFrame({"y": [2]})), "--sheet", {"sheet": "b"}, 2),
    ],
    ids=range(7),
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(content, flag, options, first):
    with pytest.raises(SojournError, match=flag):
        read(content, "y")
    assert read(content, "y", **options)["y"][0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nx,y\n1,1\n\n2,oops\n3,3\n", "row 6 of the file has 'oops'"),
        ("x,y\n1,1\n2,2\n3,3\n4,oops\n", "row 5 of the file has 'oops'"),
        ("y\noops\n1\n2\n3\n", "row 2 of the file has 'oops'"),
        ("y\n1\n2\n3\noops\n", "row 5 of the file has 'oops'"),
        ("x;y\n1;1,5\n2;2.5\n3;3,5\n", "row 3 of the file has '2.5'"),
        ("x,y\n1,1\n2,2,5\n3,3\n", "more cells in row 3"),
        ("x,y\n1,1,5\n2,1,5\n3,2,5\n", "more cells in row 2"),
        ('y,x\n1,a\n2,"b\n3,c\n4,d\n5,e\n', "quotation mark opens in row 3"),
        ("y\n2024-01-30\n2024-01-31\n2024-01-32\n", "'2024-01-32' in row 4"),
        ("y,y\n1,2\n", "more than one column"),
        ("x;yy\n1;2\n", "Did you mean 'yy'"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\n", "no rows"),
        ("\n", "nothing in"),
        (b"PAR1 cut short", "damaged Parquet"),
        (b"PK\x03\x04 cut short", "workbook"),
        ("y," * 30_000, "limit is 20,000"),
    ],
    ids=range(17),
)
def test_refusals_name_the_row_as_the_file_has_it(content, message):
    with pytest.raises(SojournError, match=message):
        read(content, "y")


def test_a_stray_cell_in_an_unnamed_column_is_refused_once_it_is_used():
    table = read("Title\nx;y\n1;1,5\n2;oops\n3;2,5\n")
    assert arrange(table, Request({"x": "number"})).columns["x"].tolist() == [1, 2, 3]
    for kind in ("number", "either"):
        with pytest.raises(SojournError, match="row 4 of the file has 'oops'"):
            arrange(table[1:], Request({"y": kind}))


def test_what_was_skipped_is_noted():
    assert "footer, from row 32 ('Total" in read(FILES["total"]).attrs[NOTES]
    assert NOTES not in read(PLAIN).attrs


def test_optional_columns():
    assert list(read(PLAIN, ["CO2"], time="Time", optional=["state", "SITE"])) == ["CO2", "Time", "SITE"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_tables_of_symbols_are_decoded(encoding):
    labels = ["µg/m³", "°C", "½", "€"]
    assert read("\n".join(["y", *labels]).encode(encoding), "y")["y"].tolist() == labels


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_asks_for_its_encoding(encoding):
    with pytest.raises(SojournError, match="--encoding"):
        read(PLAIN.encode(encoding))
    pd.testing.assert_frame_equal(read(PLAIN.encode(encoding), encoding=encoding), read(PLAIN))


def test_error_cells_are_missing_with_a_note_in_a_workbook_and_its_export():
    table = TABLE.astype({"count": object, "site": object})
    table.loc[[0, 7, 29], "count"] = ["#DIV/0!", "#N/A", "#REF!"]  # written to a workbook as errors
    table.loc[3, "site"] = "#VALUE!"
    expected = TABLE.assign(count=TABLE["count"].drop([0, 7, 29]), site=TABLE["site"].drop(3))
    for content, first in ((workbook(data=table), 4), (table.to_csv(index=False), 2)):
        for columns in (None, list(TABLE)):
            found = read(content, columns)
            pd.testing.assert_frame_equal(found, expected)
            assert (
                f"2 error cells of column 'count' as missing, from row {first} (#DIV/0!)"
                in found.attrs[NOTES]
            )
        assert NOTES not in read(content, ["time", "co2"]).attrs


@pytest.mark.parametrize("more", ["", ",sunny"])
def test_one_word_under_labels_is_a_footer_if_set_apart_and_else_is_noted(more):
    body = f"sales{more and ',sky'}\n" + f"low{more}\nhigh{more}\n" * 15
    apart, joined = read(body + "\nConfidential\n"), read(body + "dead\n")
    assert apart["sales"].tolist() == ["low", "high"] * 15
    assert "footer, from row 33 ('Confidential')" in apart.attrs[NOTES]
    assert joined["sales"].iloc[-1] == "dead"
    assert "'dead' as a label, though it stands only in the last row (32)" in joined.attrs[NOTES]
    assert NOTES not in read(body).attrs
    assert read(body.replace("high", "\nhigh") + f"\nrare{more}\n")["sales"].iloc[-1] == "rare"


@pytest.mark.parametrize("form", ["{}+01:00", "{}-03:30", "{}+0100", "{}+01", "{}.25+05:45", "{}Z"])
def test_iso_stamps_with_offsets_are_the_instants_that_pandas_reads(form):
    cells = [form.format(f"2024-03-04T{hour:02}:15:42") for hour in range(24)]
    found = read("time,y\n" + "".join(f"{cell},1\n" for cell in cells), time="time")["time"]
    assert list(map(str, found)) == [str(pd.Timestamp(cell)) for cell in cells]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("y\n1.5\n-999.0\n2.5\n", "-999"),
        ("x;y\na;1,5\na;-999,90\na;2,5\n", "-999.9"),
        (pd.DataFrame({"y": np.float32([1.5, -999.9, 2.5])}).to_parquet(), "-999.9"),
    ],
    ids=range(3),
)
def test_the_option_that_a_refusal_offers_blanks_the_missing_code(content, code):
    with pytest.raises(SojournError, match=f"--missing={code}\\)"):
        read(content, "y")
    np.testing.assert_array_equal(read(content, "y", missing=code)["y"], [1.5, np.nan, 2.5])


@pytest.mark.parametrize("write", [lambda table: table.to_csv(index=False), pd.DataFrame.to_parquet])
@pytest.mark.parametrize("name", ["Site", "site"])
def test_codes_named_as_labels_are_categories(write, name):
    table = read(write(pd.DataFrame({"Site": [3, 1, 3], "y": [1, 2, 3]})), labels=name)
    assert table["Site"].cat.categories.tolist() == [1, 3]
    assert table["y"].dtype == int


@pytest.mark.parametrize("absent", [[], [0], [1], [0, 2], list(range(12))])
@pytest.mark.parametrize("spelling", ["", "NA"])
@pytest.mark.parametrize("columns", [["id", "y"], ["id", "kind", "y"], ["y", "kind"], ["y"]])
def test_early_rows_without_numbers_are_neither_header_nor_units(absent, spelling, columns):
    table = pd.DataFrame({"id": ["a", "b"] * 20, "kind": "low", "y": np.arange(40) + 0.5})[columns]
    table.loc[absent, "y"] = np.nan
    text = table.to_csv(index=len(columns) == 1, na_rep=spelling)
    for named in (None, columns):
        pd.testing.assert_frame_equal(read(text, named), table)
