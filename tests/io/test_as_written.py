"""Cells and dialects whose reading the column's or the file's own evidence must settle."""

import csv
import io
from datetime import timedelta

import pytest

import kdml

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "table"
        path.write_text(text, encoding="utf-8", newline="")
        return kdml.read_table(path, **options)

    return read


@pytest.fixture
def column(read):
    def column(cells, name="x"):
        x = read("\n".join([f"n;{name}", *(f"1;{cell}" for cell in cells)]))[name].astype(object)
        return x.where(x.notna(), None).tolist()

    return column


@pytest.mark.parametrize(
    "cells",
    [
        ["EU", "NA", "APAC"],
        ["NA", "EMEA", "LatAm"],
        ["eu", "na", "apac"],
        ["K", "Na", "Cl", "Mg"],
        ["Nan", "Nat", "Ann", "Null"],
        ["AA", "Aa", "aa"] * 2,
        ["AA"] * 80 + ["Aa"] * 19 + ["aa"],
        ["RR"] * 96 + ["Rr"] * 4,
        ["AA", "Aa"] * 9 + ["BB"] * 9 + ["Bb"],
        ["AABB", "Aabb", "aabb", "AaBb"] * 3,
        ["Mbps", "MBps", "Gbps", "GBps"] * 3,
        ["Polish", "polish", "wax"] * 3,
        ["2008-09", "2009-10", "2010-11"],
        ["1999-00", "2003-04", "2011-12", "2012-13"],
        ["2007\u201309", "2009\u201311"],
    ],
)
def test_these_cells_are_kept_as_written(cells, column):
    assert column(cells) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["York", "Bath", "NA"],
        ["TRUE", "FALSE", "NA"],
        ["M", "F", "NA"],
        ["A11", "A12", "NA"],
        ["EU", "APAC", "NULL"],
        ["EU", "APAC", "N/A"],
        ["red", "blue", "nan"],
    ],
)
def test_the_last_cell_is_a_gap(cells, column):
    assert column(cells) == [*cells[:-1], None]


@pytest.mark.parametrize(
    "cells, levels",
    [
        (["York"] * 98 + ["YORK", "york"], {"York"}),
        (["York"] * 95 + ["YORK"] * 4 + ["Bath"], {"York", "Bath"}),
        (["M"] * 9 + ["F"] * 9 + ["m", "f"], {"M", "F"}),
        (["Yes", "Yes", "yes", "No", "No", "NO"] * 9, {"Yes", "No"}),
        (["O'Neil", "O'Neil", "O\u2019Neil"] * 9, {"O'Neil"}),
    ],
)
def test_slips_and_careless_case_are_merged(cells, levels, column):
    assert set(column(cells)) == levels


@pytest.mark.parametrize(
    "years, name",
    [
        (range(1935, 2005), "x"),
        (range(1920, 2006), "x"),
        (range(1930, 1946), "x"),
        (range(1925, 1991), "x"),
        (range(1990, 2036), "x"),
        (range(2024, 2057), "x"),
        ([1941, 1975, 1980, 2002], "x"),
        ([2024, 2025, 2040], "x"),
        (range(1920, 1946), "DateOfBirth"),
    ],
)
def test_years_of_two_digits_form_one_run(years, name, column):
    days = column([f"14/03/{year % 100:02}" for year in years], name)
    assert [day.year for day in days] == list(years)


def test_real_months_are_dates(column):
    assert [day.month for day in column(["2009-10", "2009-11", "2010-11"])] == [10, 11, 11]


@pytest.mark.parametrize(
    "cells, first",
    [
        (["45:00", "1:02:10"], timedelta(minutes=45)),
        (["45:00", "01:02:10", "NA"], timedelta(minutes=45)),
        (["3:20", "4:10", "1:02:10"], timedelta(minutes=3, seconds=20)),
        (["0:45", "59:10", "5:02:10"], timedelta(seconds=45)),
        (["1:23.5", "1:24"], timedelta(seconds=83.5)),
        (["45:00", "38:30"], timedelta(hours=45)),
        (["18:30", "06:15:30"], timedelta(hours=18.5)),
        (["45:00", "36:00:00"], timedelta(hours=45)),
    ],
)
def test_two_parts_are_minutes_only_where_the_column_shows_it(cells, first, column):
    assert column(cells)[0] == first


MYSQL = {"escapechar": "\\", "doublequote": False}
DIALECTS = {
    "escaped inside": ('27" wide', {**MYSQL, "quoting": csv.QUOTE_ALL}),
    "escaped at the end": ('24"', {**MYSQL, "quoting": csv.QUOTE_NONNUMERIC}),
    "escaped backslash": ('C:\\new "disk"', {**MYSQL, "quoting": csv.QUOTE_ALL}),
    "escaped separator": ("Bath, Avon", {**MYSQL, "quoting": csv.QUOTE_NONE}),
    "plain backslash": ("D:\\", {"quoting": csv.QUOTE_ALL}),
    "bare backslash": ("D:\\", {}),
    "single": ("Bath, Avon", {"quotechar": "'"}),
    "single, doubled": ("L'Aquila", {"quotechar": "'", "quoting": csv.QUOTE_NONNUMERIC}),
    "single, escaped": ("L'Aquila", {**MYSQL, "quotechar": "'", "quoting": csv.QUOTE_ALL}),
    "bare apostrophe": ("'s-Hertogenbosch", {}),
    "apostrophes in quotes": ("'A', 'B' or 'C'", {}),
    "feet and inches": ("5'11\"", {"delimiter": "\t"}),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("n_before", [0, 300])
def test_a_dialect_is_found_wherever_it_shows(dialect, n_before, read):
    cell, how = DIALECTS[dialect]
    items = ["Cable"] * n_before + [cell, "Stand", cell, "Lamp"]
    csv.writer(file := io.StringIO(), **how).writerows([["item", "x"], *([i, 1.5] for i in items)])
    assert read(file.getvalue()).to_dict("list") == {"item": items, "x": [1.5] * len(items)}


def test_mysqls_gap_survives_its_escapes(read):
    table = read('item,x\n"27\\" wide",\\N\n"Cable",2\n"Lamp",3\n')
    assert table["item"].iloc[0] == '27" wide'
    assert table["x"].isna().tolist() == [True, False, False]


def test_an_escaped_quote_is_found_among_other_backslashes(read):
    table = read('item,x\n"\\\\srv\\x",1\n"27\\" wide",2\n')
    assert table["item"].tolist() == ["\\srv\\x", '27" wide']


def test_numpys_header_names_the_columns(read):
    assert read("# a b\n1.0e+00 2.5e+00\n").to_dict("list") == {"a": [1], "b": [2.5]}


def test_openmls_header_has_other_quotes_than_its_rows(read):
    table = read('"status","age"\n' + "'no checking',22\n'<0',67\nnone,49\n" * 3)
    assert table[:2].to_dict("list") == {"status": ["no checking", "<0"], "age": [22, 67]}


def test_the_advice_for_arff_works(read):
    rows = "'Bath, Avon',?,good\n% a remark\n'O\\'Neil',2,bad\n'York',3,bad\n"
    with pytest.raises(ValueError, match="This is ARFF.* Replace all its lines down to @data"):
        read("@relation r\n@attribute town string\n@data\n" + rows)
    assert read("town,x,class\n" + rows)["town"].tolist() == ["Bath, Avon", "O'Neil", "York"]


@pytest.mark.parametrize("rows", ["1.5 2 a\n3.5 4 b\n", "  1.5   2 a \n  3.5   4 b \n"])
def test_spaces_separate_numbers(rows, read):
    assert read(rows, header_row=0).to_numpy().tolist() == [[1.5, 2, "a"], [3.5, 4, "b"]]


@pytest.mark.parametrize("rows", ["red big a\nblue small b\n", "1.5  2\ta\n3.5  4\tb\n"])
def test_other_files_of_spaces_are_asked_for_their_separator(rows, read):
    with pytest.raises(ValueError, match=r"no column '3'.*If spaces .* give sep=' '"):
        read(rows, header_row=0, target="3")
    assert read(rows, header_row=0, target="3", sep=" ")["3"].tolist() == ["a", "b"]


@pytest.mark.parametrize("cells", [["Ann Lee", "Bo Wu"], ["5 kg", "7 kg"]])
def test_one_column_is_not_split_at_its_spaces(cells, read):
    assert list(read("\n".join(["first one", *cells, ""]))) == ["first one"]
