"""Each way of saving a table must read as the clean file does, for `fit` and for `predict`."""

import csv
import gzip
import io
import sys
import zipfile
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kdml
from kdml import datasets
from kdml._cli.messages import as_flag
from kdml._io import STYLE_KEY, ReadOptions, grid, read_new, read_training
from kdml._table import Schema
from kdml.exceptions import ReadError

RELEASED = Path(__file__).parents[1] / "fixtures" / "release1"
DAY = timedelta(1)
HEADER = ["customer", "loan amount", "age", "town", "opened", "outcome"]
ROWS = [
    [
        f"C{i}",
        1250.5 + 1733.25 * i,
        None if i == 3 else 20 + 3 * i,
        None if i == 7 else ["Zürich", "St Albans", "York"][i % 3],
        datetime(2023, 1, 5) + timedelta(days=41 * i),
        ["repaid", "default"][i % 2],
    ]
    for i in range(12)
]
TRUTH = pd.DataFrame(ROWS, columns=HEADER)


def cells(number=str, whole=str, word=str, day="%Y-%m-%d", gap="", name=str):
    """Return the table as rows of text, spelled in some way."""
    spell = [str, number, whole, word, lambda value: value.strftime(day), str]
    body = [[gap if v is None else f(v) for f, v in zip(spell, row, strict=True)] for row in ROWS]
    return [list(map(name, HEADER)), *body]


def text(rows=None, sep=",", **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=sep, **{"lineterminator": "\n", **dialect}).writerows(
        rows or cells()
    )
    return buffer.getvalue()


def edited(row, column, value):
    """Return the file with one cell changed. Rows count from 1, as in a spreadsheet."""
    rows = cells()
    rows[row - 1][HEADER.index(column)] = value
    return text(rows)


def workbook(rows=(HEADER, *ROWS), change=lambda sheet: None):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(buffer)
    return buffer.getvalue()


def parquet(table):
    return table.to_parquet()


def marks(thousands, decimal):
    return lambda value: f"{value:,.2f}".translate({ord(","): thousands, ord("."): decimal})


def add_cover(sheet):
    cover = sheet.parent.create_sheet("About", 0)
    cover.append(["author", "date"])
    cover.append(["someone", "today"])


def said(reading):
    """Return a reading's notes as the command prints them."""
    return "\n".join(f"{note.level}: {note.worded(as_flag)}" for note in reading.notes)


@pytest.fixture
def save(tmp_path):
    def save(data):
        path = tmp_path / "table"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return str(path)

    return save


@pytest.fixture
def read(save):
    """Read bytes or text as `fit` does, or as `predict` does after an earlier reading."""

    def read(data, after=None, **options):
        if after:
            schema = Schema.infer(after.X)
            model = SimpleNamespace(schema_=schema, metadata_={STYLE_KEY: after.style})
            return read_new(save(data), ReadOptions(**options), model)
        if "target" not in options:
            options |= {"target": "outcome", "id": "customer"}
        return read_training(save(data), ReadOptions(**options))

    return read


@pytest.fixture
def clean(read):
    return read(text())


def assert_true_values(X):
    """Compare with the table as it was before it was written, whatever the letter case."""
    X = X.rename(columns=lambda name: name.lower().replace("_", " "))
    assert sorted(X) == sorted(HEADER[1:-1])
    assert X.index.tolist() == TRUTH["customer"].tolist()
    for name in ("loan amount", "age"):
        assert X[name].dtype == float
        assert X[name].fillna(-1).tolist() == TRUTH[name].fillna(-1).tolist()
    assert X["opened"].tolist() == TRUTH["opened"].tolist()
    towns = X["town"].astype(object).fillna("")
    assert towns.str.lower().tolist() == TRUTH["town"].fillna("").str.lower().tolist()
    assert towns.nunique() == 4


TOTAL = ["Total", sum(row[1] for row in ROWS), "", "", "", ""]
# Each form, and what a note must say of it. With None, it has no note beyond the clean file's.
FORMS = {
    "clean": (text(), None),
    "tabs": (text(sep="\t"), "a tab (--sep)"),
    "bars": (text(sep="|"), "'|' (--sep)"),
    "sep line": ("sep=;\n" + text(sep=";"), "';' (--sep)"),
    "decimal comma": (text(cells(marks("", ",")), ";"), "decimal comma (--decimal)"),
    "quoted decimal comma": (text(cells(marks("", ","))), "decimal comma"),
    "1,250.50": (text(cells(marks(",", "."))), None),
    "rule": (text([HEADER, ["---"] * 6, *cells()[1:]], "|"), "row 2: a comment or a rule"),
    "1.250,50": (text(cells(marks(".", ",")), ";"), "decimal comma"),
    "1 250,50": (text(cells(marks("\u202f", ",")), ";"), "decimal comma"),
    "1'250.50": (text(cells(marks("'", "."))), None),
    "currency": (text(cells("${:,.2f}".format)), "the unit '$'"),
    "round sums": (text(cells(whole="{},-".format), ";"), "decimal comma"),
    "exponent": (text(cells("{:.8E}".format)), None),
    "8.0": (text(cells(whole="{:.1f}".format)), None),
    "BOM": (text().encode("utf-8-sig"), None),
    "UTF-16": (text(sep="\t").encode("utf-16"), "a tab"),
    "UTF-16, no BOM": (text().encode("utf-16-be"), None),
    "UTF-32": (text().encode("utf-32"), None),
    "single quotes": (text(quotechar="'", quoting=csv.QUOTE_ALL), None),
    "aligned by spaces": (text(cells(gap="?"), " ").replace(" 2", "   2"), "a space (--sep)"),
    "header ends in commas": (text([[*HEADER, "", ""], [*cells()[1], ""], *cells()[2:]]), None),
    "decomposed accents": (text().replace("ü", "u\u0308"), None),
    "CRLF": (text(lineterminator="\r\n"), None),
    "CR": (text(lineterminator="\r"), None),
    "all quoted": (text(quoting=csv.QUOTE_ALL), None),
    "title": ("Loans, by outcome\nMarch 2024\n\n" + text(), "row 4; skipped rows 1, 2"),
    "padded title": ("Loans;;;;;\n;;;;;\n" + text(sep=";"), "(--header-row)"),
    "empty rows": (text().replace("C4", "\n,,,,,\nC4") + ",,,,,\n\n", None),
    "empty columns": (text([["", *row[:2], "", *row[2:], ""] for row in cells()]), None),
    "pandas index": (TRUTH.to_csv(), "column 1, which has no name"),
    "other order": (text([row[::-1] for row in cells()]), None),
    "spaces": (text([[f" {cell}\xa0 " for cell in row] for row in cells()]), None),
    "header case": (text(cells(name=lambda name: name.upper().replace(" ", "_"))), None),
    "all capitals": (text(cells(word=str.upper)), None),
    "one capital": (edited(4, "town", "YORK"), "'YORK' as 'York' (--exact-text)"),
    "label case": (edited(2, "outcome", "Repaid "), "'Repaid' as 'repaid'"),
    **{gap: (text(cells(gap=gap)), f"'{gap}' as a gap") for gap in ("?", "N/A", "NULL", "#N/A")},
    **{gap: (text(cells(gap=gap)), "as a gap") for gap in ("#NV", "#WERT!", "#¡DIV/0!", "#SPILL!")},
    "day first": (text(cells(day="%d/%m/%Y")), "the day first (--dates)"),
    "month first": (text(cells(day="%m/%d/%y")), "the month first (--dates)"),
    "dotted dates": (text(cells(day="%d.%m.%Y")), "the day first"),
    "named months": (text(cells(day="%b %d, %Y")), None),
    "time zone": (text(cells(day="%Y-%m-%dT02:00:00+02:00")), None),
    "one day number": (edited(2, "opened", "44931"), "day numbers"),
    "totals": (text([*cells(), TOTAL]), "row 14: totals"),
    "header again": (text([*cells()[:5], HEADER, *cells()[5:]]), "row 6: the header again"),
    "gzip": (gzip.compress(text().encode(), mtime=0), None),
    "xlsx": (workbook(), None),
    "xlsx of text": (workbook(cells()), None),
    "xlsx with title": (workbook([["Loans"], [], *([None, *r] for r in (HEADER, *ROWS))]), "row 3"),
    "second sheet": (workbook(change=add_cover), "sheet 'Sheet' of 'About', 'Sheet' (--sheet)"),
    "Parquet": (parquet(TRUTH), None),
    "Parquet with index": (parquet(TRUTH.astype({"town": "category"}).set_index("customer")), None),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_table(form, read, clean):
    data, note = FORMS[form]
    training = read(data)
    if note is None:
        assert len(training.notes) == len(clean.notes), said(training)
    else:
        assert note in said(training) and note not in said(clean)
    assert_true_values(training.X)
    assert training.y.tolist() == TRUTH["outcome"].tolist()
    for new, earlier in ((data, clean), (text(), training)):
        rows = read(new, after=earlier).X
        assert_true_values(rows)
        (town,) = earlier.X.select_dtypes("category")  # in the model's spelling
        assert rows[town].dropna().tolist() == earlier.X[town].dropna().tolist()


def test_the_notes_give_each_columns_kind(clean):
    assert said(clean).splitlines() == [
        "note: Numbers: 'loan amount', 'age' (--categorical).",
        "note: Dates: 'opened' (--categorical).",
        "note: Categories: 'town' (--numeric).",
        "note: Predicting classes: 'outcome' has 2 (--task).",
    ]


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, text())
    return buffer.getvalue()


FAULTS = {
    "stray word": (edited(6, "age", "old"), "row 6 of column 'age', 'old' is not a number"),
    "stray unit": (edited(6, "age", "6 months"), "row 6 of column 'age', '6 months'"),
    "stray comma": (edited(6, "loan amount", "12,5"), "row 6 of column 'loan amount', '12,5'"),
    "infinity": (edited(3, "age", "inf"), "row 3 of column 'age', 'inf' is infinite"),
    "overflow": (edited(3, "age", "1e999"), "row 3 of column 'age'"),
    "no such day": (edited(3, "opened", "2023-02-30"), "row 3 of column 'opened'"),
    "short row": (text().replace("C4,", ""), "Row 6 has 5 cell.*header has 6"),
    "long row": (text().replace("C4,", "C,4,"), "Row 6 has 7 cell.*skip_rows=6"),
    "cut short": (text()[:-20], "Row 13 has"),
    "open quote": (text().replace("C4", '"C4'), "Row 6 opens a quote"),
    "same name": (edited(1, "town", "customer"), "2 columns are named 'customer'"),
    "empty": (b"", "empty"),
    "header only": (text([HEADER]), "no rows below the header"),
    "binary": (bytes(range(256)) * 9, "not a table that kdml reads"),
    "ARFF": ("% Loans\r\n\r\n@RELATION loans\r\n@data\r\n1,2\r\n", "This is ARFF.* @data"),
    "LIBSVM": ("+1 1:0.5 3:2\n-1 2:1\n", "This is LIBSVM"),
    "JSON": (TRUTH[["age", "town"]].to_json(orient="records"), "This is JSON"),
    "web page": (TRUTH.to_html(), "This is HTML"),
    "xls": (b"\xd0\xcf\x11\xe0" + bytes(99), "old .xls"),
    "zip": (zipped("loans.csv"), "ZIP archive with no workbook"),
    "model": ((RELEASED / "from_csv.kdml").read_bytes(), "a kdml model, not a table"),
    "ods": (zipped("content.xml"), "OpenDocument"),
    "cut gzip": (FORMS["gzip"][0][:-30], "gzip file is damaged"),
    "cut xlsx": (workbook()[:-300], "damaged"),
    "cut Parquet": (parquet(TRUTH)[:-30], "Parquet file is damaged"),
    "bare formula": (workbook(change=lambda s: s.cell(4, 3, "=1+1")), "row 4 of .*'age'.* formula"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(fault, read, clean):
    data, message = FAULTS[fault]
    for model in (None, clean):
        with pytest.raises(ReadError, match=message):
            read(data, after=model)


def one_column(values, sep=";"):
    return text([["x", "y"], *([v, "ab"[i % 2]] for i, v in enumerate(values))], sep)


@pytest.mark.parametrize(
    "values, options, expected",
    [
        (["1.234", "2.500"], {"decimal": "."}, [1.234, 2.5]),
        (["1.234", "2.500"], {"decimal": ","}, [1234, 2500]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1,234", "0,125"], {}, [1.234, 0.125]),
        (["(5)", "5-", "\u22125", "+5"], {}, [-5, -5, -5, 5]),
        (["1.250,-", "€ 12,--", "7,- €", "-3,-", "2,50-"], {}, [1250, 12, 7, -3, -2.5]),
        (["Fr. 1'250.\u2013", "Fr. 9.50"], {}, [1250, 9.5]),
        (["kr 12,-", "9,50 kr"], {}, [12, 9.5]),
        (["$ 1,250.00", "$ -", "$ (5.00)", "-"], {}, [1250, 0, -5, None]),
        (
            ["6:00", "12:00 AM", "6:00 PM", "36:00:00"],
            {},
            [DAY / 4, 0 * DAY, 0.75 * DAY, 1.5 * DAY],
        ),
        (["2 days 06:00:00", "-1 day, 18:00:00", "?"], {}, [2.25 * DAY, -DAY / 4, None]),
        (["6:00", "7:00"], {"categorical": ["x"]}, ["6:00", "7:00"]),
        (["#1", "#red"], {}, ["#1", "#red"]),
        (["5%", "7.5 %"], {}, [5, 7.5]),
        (["007", "010"], {}, ["007", "010"]),
        (["007", "010"], {"numeric": ["x"]}, [7, 10]),
        (["8", "8.0", "8.000000"], {"categorical": ["x"]}, ["8"] * 3),
        (["4", "05", "12"], {}, [4, 5, 12]),
        (["1.5", "---", "2e3"], {}, [1.5, None, 2000]),
        (["25/12/65", "25/12/20"], {}, [datetime(1965, 12, 25), datetime(2020, 12, 25)]),
        (["2", "4", "more"] * 2, {}, ["2", "4", "more"] * 2),
        (["3rd"] * 20 + ["1st"], {}, ["3rd"] * 20 + ["1st"]),
        (["None", "Some"], {}, ["None", "Some"]),
        (["NA", "EU"], {"missing": []}, ["NA", "EU"]),
        (["1", "2", "-", "3"], {}, [1, 2, None, 3]),
        (["1", "2", "-99", "old"], {"missing": ["-99", "old"]}, [1, 2, None, None]),
        (["1", "2", "old", "3"], {"skip_rows": [4]}, [1, 2, 3]),
        (["us", "US"], {"exact_text": True}, ["us", "US"]),
        (["01/02/2024"] * 2, {"dates": "dmy"}, [datetime(2024, 2, 1)] * 2),
        (["01/02/2024"] * 2, {"dates": "mdy"}, [datetime(2024, 1, 2)] * 2),
        (["44931", "45000"], {}, [44931, 45000]),
    ],
)
def test_a_column_has_these_values(values, options, expected, read):
    x = read(one_column(values), target="y", **options).X["x"].astype(object)
    assert x.where(x.notna(), None).tolist() == expected


@pytest.mark.parametrize(
    "values, remedy",
    [
        (["1.234", "2.500"], "decimal="),
        (["1,234", "17"], "decimal="),
        (["01/02/2024"], "dates="),
    ],
)
def test_an_ambiguous_column_is_refused(values, remedy, read):
    with pytest.raises(ValueError, match=f"rows 2, . of column 'x'.* could have .*Give {remedy}"):
        read(one_column(values * 2), target="y")


@pytest.mark.parametrize(
    "past, new, expected",
    [
        (["1,5", "2"], "1.234", 1234),
        (["1.5", "2"], "1.234", 1.234),
        (["1.5", "2"], "2,5", 2.5),
        (["13/02/2024", "14/02/2024"], "01/02/2024", datetime(2024, 2, 1)),
        (["02/13/2024", "02/14/2024"], "01/02/2024", datetime(2024, 1, 2)),
        (["2023-01-01", "2023-02-01"], "44931", datetime(2023, 1, 5)),
        (["007", "010"], "7", "007"),
        (["2", "4", "more"] * 2, "4.0", "4"),
        (["EU", "NA"], "NA", "NA"),
        (["AA", "Aa", "aa"] * 3, "aa", "aa"),
        (["14/03/35", "14/03/70", "14/03/04"], "14/03/41", datetime(1941, 3, 14)),
        (["1935-03-14", "2004-03-14"], "14/03/30", datetime(1930, 3, 14)),
        (["14/03/24", "14/03/40", "14/03/55"], "14/03/58", datetime(2058, 3, 14)),
        (["2009-10", "2010-11"], "2012-13", "2012-13"),
        (["0:45", "45:00", "5:02:10"], "2:00", timedelta(minutes=2)),
        (["0:45", "1:30"], "12:00", timedelta(hours=12)),
        (["0:45:00", "1:02:10"], "50:00", timedelta(minutes=50)),
        (["0.10", "0.20"], "12.5%", 0.125),
        (["10", "20"], "12.5%", 12.5),
    ],
)
def test_one_new_row_is_read_as_the_past_ones_were(past, new, expected, read):
    model = read(one_column(past), target="y")
    assert read(one_column([new]), after=model).X["x"].tolist() == [expected]


@pytest.mark.parametrize(
    "learned, new, expected",
    [
        (["Aa", "BB"], ["AA", "Aa", "aa"] * 3, ["Aa"] * 9),
        (["EU", "APAC", None], ["EU", "NA"], ["EU", None]),
        (["'York'", "'Bath'"], ["'York'"] * 2, ["'York'"] * 2),
        (pd.to_datetime(["1950-01-01", "2049-01-01"]), ["14.03.41"], [datetime(2041, 3, 14)]),
        (pd.to_timedelta([1, 59], "h"), ["45:00", "1:00:00"], [45 * DAY / 24, DAY / 24]),
        (pd.to_datetime(["2005-06-01", "2011-12-01"]), ["2009-10"], [datetime(2009, 10, 1)]),
    ],
)
def test_a_model_keeps_the_reading_by_which_it_learned(learned, new, expected, save):
    """These are the columns that release 1.1 made of such cells."""
    model = SimpleNamespace(schema_=Schema.infer(pd.DataFrame({"x": learned})))
    x = kdml.read_table(save(one_column(new)), model=model)["x"].astype(object)
    assert x.where(x.notna(), None).tolist() == expected


def test_commas_between_cells_mean_decimal_points(read):
    training = read(one_column(["12,500", "950"], ","), target="y")
    assert training.X["x"].tolist() == [12500, 950]
    assert "point (--decimal)" in said(training)


def test_a_tick_box_of_one_amount_is_read_as_in_training(read):
    training = read(one_column(["5 €", "", "5 €"]), target="y")
    new = read(one_column(["", "5,00 €"]), after=training)
    assert Schema.infer(training.X).encode(new.X).tolist() == [[0], [1]]


def test_another_unit_is_refused(read):
    model = read(one_column(["5 kg", "7 kg"]), target="y")
    with pytest.raises(ValueError, match="'lb', but the model learned it with 'kg'"):
        read(one_column(["5 lb"]), after=model)


@pytest.mark.parametrize(
    "word, encoding",
    [
        *((word, "cp1252") for word in ("Logroño", "Größe", "O’Brien", "€")),
        ("Plzeň", "cp1250"),
        ("Москва", "cp1251"),
        ("東京", "cp932"),
        ("東京", "iso2022_jp"),
    ],
)
def test_a_code_page_is_asked_for_once(word, encoding, read):
    lines = one_column(["other", word])
    data = lines.replace("\n", "\r").encode(encoding)
    unicode_model = read(lines, target="y")
    for model in (None, unicode_model):
        with pytest.raises(ReadError, match="Line 3 is not utf-8.*encoding='cp1252'.*https"):
            read(data, after=model, target="y")
    model = read(data, target="y", encoding=encoding)
    assert model.X["x"].iloc[1] == word
    for new in (data, lines, lines.encode("utf-16")):
        assert read(new, after=model).X["x"].iloc[1] == word


def test_flags_override_the_layout(read):
    assert_true_values(read(text(sep="~"), sep="~").X)
    assert_true_values(read(text([HEADER[::-1], *cells()]), header_row=2).X)
    assert len(read(workbook(change=add_cover), sheet="sheet").X) == 12
    with pytest.raises(ValueError, match="no column 'outcome'"):
        read(workbook(change=add_cover), sheet="About")
    model = read(text())
    assert len(read(text([*cells(), TOTAL]), skip_rows=[0], after=model).X) == 13
    assert list(read(text(), ignore=["age,town", "opened"]).X) == ["loan amount"]


def test_a_file_without_a_header(read):
    training = read(text(cells()[1:]), header_row=0, target="6")
    assert list(training.X) == list("12345")
    assert training.y.tolist() == TRUTH["outcome"].tolist()
    bare, model = text([row[1:5] for row in cells()[1:]]), read(text())
    assert read(bare, header_row=0, after=model).X["age"].iloc[0] == 20
    with pytest.raises(ValueError, match="no column 'loan amount'"):
        read(bare, after=model)


def test_a_wrong_name_gets_the_nearest(read):
    with pytest.raises(ValueError, match="no column 'outcom'. Did you mean 'outcome'"):
        read(text(), target="outcom")
    with pytest.raises(ValueError, match="no column 'default'"):  # a value is not a header
        read(text(), target="default")
    with pytest.raises(ValueError, match="no column 'town'. Did you mean 'towns'"):
        read(edited(1, "town", "towns"), after=read(text()))


def test_a_row_without_a_label_is_reported(read):
    training = read("Loans\n" + edited(5, "outcome", "?"))
    assert "warning: Left out row 6: no label ('outcome'" in said(training)
    assert len(training.X) == len(training.y) == 11
    assert "C3" not in training.X.index


def test_a_repeated_id_is_reported(read):
    assert "'customer' repeats an earlier row's in row 5" in said(read(edited(5, "customer", "C0")))


def test_a_footnote_among_new_rows_is_reported(read, clean):
    new = read(workbook([HEADER, *ROWS, [], ["Source: the ledger"]]), after=clean)
    assert "all empty in row 15" in said(new)


def test_stored_times_are_durations(read):
    rows = [["wait", "clock", "y"], [1.5 * DAY, time(6), "a"], [DAY / 4, time(18), "b"]]
    table = pd.DataFrame(rows[1:], columns=rows[0])
    for data in (workbook(rows), parquet(table), table.to_csv(index=False)):
        model = read(data, target="y")
        for X in (model.X, read(data, after=model).X):
            assert (X / DAY).to_numpy().tolist() == [[1.5, 0.25], [0.25, 0.75]]


def targets(values):
    return text([["x", "y"], *([i % 3, value] for i, value in enumerate(values))], ";")


@pytest.mark.parametrize(
    "values, given, task, first",
    [
        ([f"{i},5" for i in range(20)], None, "amounts", 0.5),
        ([f"{i},5" for i in range(20)], "classes", "classes", "0,5"),
        ([*range(20)] * 2, None, "classes", "0"),
        ([f"{i},5 €" for i in range(21)] * 3, None, "amounts", 0.5),
        ([*range(21)] * 2, None, "amounts", 0),
        ([*range(21)], None, "amounts", 0),
        ([*range(21)], "classes", "classes", "0"),
        ([*range(1001)] * 2, None, "amounts", 0),
    ],
)
def test_numbers_are_amounts_unless_they_are_few_and_whole(values, given, task, first, read):
    training = read(targets(values), target="y", task=given)
    assert (training.task, training.y.iloc[0]) == (task, first)
    assert ("--task" in said(training)) == (given is None)
    assert list(training.X) == ["x"]


@pytest.mark.parametrize(
    "values, task, message",
    [
        (["8", "8.0"], None, "'y' has only one class, '8'"),
        ([f"K{i}" for i in range(30)], None, "30 different values in 30 rows.* not amounts"),
        ([1, 2, "many"], "amounts", "row 4 of column 'y', 'many' is not a number"),
        (["", "NA"], "amounts", "'y' has no values"),
    ],
)
def test_a_target_that_cannot_be_learned(values, task, message, read):
    with pytest.raises(ReadError, match=message):
        read(targets(values), target="y", task=task)


def test_new_rows_bring_their_outcomes(save):
    X = pd.DataFrame({"x": [0, 1, 2]})
    classifier = SimpleNamespace(schema_=Schema.infer(X), classes_=np.array([0, 1]))
    with pytest.warns(kdml.TableWarning, match="Left out row 3: no label"):
        table = kdml.read_table(save(targets([1, "", "0,0"])), model=classifier, target="y")
    assert table.to_dict("list") == {"x": [0, 2], "y": [1, 0]}

    style = {"target": "y", "sep": ";", "decimal": ",", "units": {"y": "€"}}
    regressor = SimpleNamespace(schema_=Schema.infer(X), metadata_={STYLE_KEY: style})
    assert read_new(save(targets(["1.250 €"])), ReadOptions(), regressor, True).y.item() == 1250
    with pytest.raises(ReadError, match="learned it with '€'"):
        read_new(save(targets(["$5"])), ReadOptions(), regressor, True)


def test_workbook_cells_read_as_they_look(read):
    def change(sheet):
        sheet.merge_cells("A2:A4")
        for row in range(2, 6):
            sheet.cell(row, 2).number_format = "0.0%"

    rows = [["town", "rate", "y"], *zip(["York"] * 3 + ["Bath"], [0.125] * 4, "abab", strict=True)]
    X = read(workbook(rows, change), target="y").X
    assert X.to_dict("list") == {"town": ["York"] * 3 + ["Bath"], "rate": [12.5] * 4}


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"][0])))
    assert_true_values(kdml.read_table("-", id="customer", ignore="outcome"))


@pytest.mark.parametrize("form", ["clean", "gzip", "xlsx", "Parquet"])
@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_the_size_limit(form, limit, read, monkeypatch):
    small = {"MAX_BYTES": len(text()) - 1, "MAX_CELLS": 50}[limit]
    monkeypatch.setattr(grid, limit, small)
    with pytest.raises(ValueError, match="past the limit"):
        read(FORMS[form][0])


@pytest.mark.parametrize("name", ["heart", "car", "penguins", "vote"])
def test_a_packaged_table_reads_as_in_python(name):
    X, y = datasets.load(name)
    found = kdml.read_table(name, target=y.name)
    labels = found.pop(y.name)
    assert labels.tolist() == y.astype(str).tolist()
    assert (Schema.infer(found).categorical == Schema.infer(X).categorical).all()
    for column in X:
        assert (pd.factorize(found[column])[0] == pd.factorize(X[column])[0]).all()


def test_damage_never_crashes_the_reader(read):
    model = read(text())

    @settings(max_examples=50, derandomize=True, deadline=None, database=None)
    @given(
        st.integers(0, len(text())), st.integers(0, 30), st.text('",;\n\r\0 .-/e:%9٣²é', max_size=6)
    )
    def check(start, length, junk):
        for fitted in (None, model):
            with suppress(ReadError):  # any other error is not a message of ours
                read(text()[:start] + junk + text()[start + length :], after=fitted)

    check()


def test_a_wrong_encoding_is_named(read):
    with pytest.raises(ReadError, match="Line 2 is not utf-8"):
        read(text().encode("cp1252"), encoding="utf-8")


def test_plain_text_says_nothing_of_encodings(read):
    training = read(one_column(["York", "Bath"]), target="y")
    assert "encoding" not in said(training)
    assert read(one_column(["Zürich"]), after=training).X["x"].tolist() == ["Zürich"]


def test_a_late_accent_is_seen(read):
    with pytest.raises(ReadError, match="Line 50002 is not utf-8"):
        read(one_column(["York"] * 50_000 + ["Zürich"]).encode("cp1252"), target="y")


def test_a_refusal_carries_the_guesses_before_it(read):
    with pytest.raises(ReadError) as refusal:
        read(text(sep=";"), target="result")
    assert said(refusal.value) == "note: The separator is ';' (--sep)."


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("with_model", [False, True])
def test_a_model_from_the_command_line_takes_its_file_from_python(form, with_model, capsys):
    model = kdml.load(RELEASED / f"from_{form}.kdml")
    how = {"model": model} if with_model else {"encoding": "cp1252"}
    new = kdml.read_table(RELEASED / f"loans_new.{form}", **how)
    expected = pd.read_csv(RELEASED / f"from_{form}_predict.csv")
    np.testing.assert_allclose(model.predict_proba(new)[:, 0], expected["p_ja"], atol=1e-6)
    assert capsys.readouterr() == ("", "")


def test_read_table_speaks_of_arguments_and_not_of_flags(save):
    with pytest.warns(kdml.TableWarning, match="Left out row 5: no label"):
        table = kdml.read_table(save(edited(5, "outcome", "")), target="outcome", id="customer")
    assert list(table) == HEADER[1:]
    assert table.attrs["notes"][-2] == "Categories: 'town' (numeric=...)."
    with pytest.raises(ValueError, match="give skip_rows=6"):
        kdml.read_table(save(FAULTS["long row"][0]))
    assert len(kdml.read_table(save(FAULTS["long row"][0]), skip_rows=6)) == 11


def test_a_users_text_is_never_taken_for_an_option(save):
    with pytest.raises(ReadError) as refusal:
        kdml.read_table(save(edited(6, "age", "x --sep {missing}")))
    assert "'x --sep {missing}' is not" in str(refusal.value)
    assert str(refusal.value).endswith("(missing=..., categorical=..., skip_rows=...).")
    assert refusal.value.reason.worded(as_flag).endswith("(--missing, --categorical, --skip-rows).")
    assert as_flag("skip_rows", [6, 7]) == "--skip-rows 6 7"


@pytest.mark.parametrize(
    "option", [{"decimal": ";"}, {"sep": "ab"}, {"header_row": -1}, {"encoding": "no"}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        kdml.read_table("heart", **option)
