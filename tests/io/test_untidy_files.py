"""Headers, rows that are not cases, odd measures, workbooks and Parquet, through `read_table`."""

import io
import re
import uuid
import warnings
import zipfile
from datetime import datetime, time
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import kdml
from kdml._io import grid

pytestmark = pytest.mark.filterwarnings("error")

AMOUNTS = [10 + 7 * i % 23 for i in range(16)]
CASES = [f"P{i},{a},{'AB'[i % 3 > 0]},{['no', 'yes'][i % 2]}" for i, a in enumerate(AMOUNTS)]
HEADER = "person,amount,town,outcome"
SUM = sum(AMOUNTS)


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        path = tmp_path / "table"
        path.write_bytes("\n".join(data).encode() if isinstance(data, list) else data)
        return kdml.read_table(path, **options)

    return read


def notes(table):
    return " ".join(table.attrs["notes"])


ASIDES = {
    "named total": ([*CASES, f"Account Total,{SUM},,"], "row 18: totals"),
    "total in any language": ([*CASES, f"Yhteensä,{SUM},,"], "row 18: totals"),
    "total with no label": ([*CASES, f",{SUM},,"], "row 18: totals"),
    "total on top": ([f"Total (16),{SUM},,", *CASES], "row 2: totals"),
    "subtotals": (
        [
            *CASES[:6],
            f"North total,{sum(AMOUNTS[:6])},,",
            *CASES[6:],
            f"Subtotal,{sum(AMOUNTS[6:])},,",
            f"Grand Total,{SUM},,",
        ],
        "rows 8, 19, 20: totals",
    ),
    "dashes for units": (["-,-,-,-", *CASES], "row 2: a comment or a rule"),
    "survey": ([",,Response,Response", *CASES], "row 2: a further header"),
    "questions and codes": (
        ["Who?,How much?,Where?,Did you?", "{id},{QID1},{QID2},{QID3}", *CASES],
        "rows 2, 3: a further header",
    ),
}


@pytest.mark.parametrize("aside", ASIDES)
def test_a_row_that_is_no_case_is_left_out(aside, read):
    rows, note = ASIDES[aside]
    table = read([HEADER, *rows])
    assert table["amount"].tolist() == AMOUNTS
    assert note in notes(table)
    assert len(read([HEADER, *rows], skip_rows=0, categorical="amount")) == len(rows)


@pytest.mark.parametrize(
    "rows, number",
    [
        ([",,,Response", *CASES], 2),
        ([*CASES, "Average,20.5,,"], 18),
        ([*CASES, "Total,9999,,"], 18),
        ([*CASES, f"All,{SUM},A,no"], 18),
        ([*CASES, ",,Source: the ledger,"], 18),
    ],
)
def test_a_doubtful_row_is_named_and_the_advice_works(rows, number, read):
    with pytest.warns(kdml.TableWarning, match=f"Kept row {number}, .* skip_rows={number}"):
        assert len(read([HEADER, *rows])) == 17
    assert read([HEADER, *rows], skip_rows=number)["amount"].tolist() == AMOUNTS


@pytest.mark.parametrize(
    "rows",
    [
        ["a,10,A,no", "b,20,B,no", "c,30,,yes"],
        [*CASES[:8], "Total,12,A,no", *CASES[8:]],
        [f"P{i},{i % 3},{['Total', 'Shell'][i % 4 > 0]},no" for i in range(41)],
        [f"P{i},5,{['Good', 'Average'][i % 2]},no" for i in range(20)],
        ["P99,12,C,yes", *CASES],
    ],
)
def test_a_case_is_not_taken_for_a_total_or_header(rows, read):
    assert len(read([HEADER, *rows])) == len(rows)


def test_one_sum_among_many_columns_is_chance(read):
    assert len(read(["a,b,c,d", "1,5,7,x", "1,6,2,y", "1,4,9,x", "3,5,8,"])) == 4


def test_the_header_is_the_row_with_the_target_however_sparse(read):
    top = ["Which fruit?,,,,,,town,outcome", "apple,pear,plum,fig,lime,kiwi,Response,Response"]
    rows = [f"apple,pear,plum,fig,,kiwi,{case.split(',', 2)[2]}" for case in CASES]
    table = read([*top, *rows], target="outcome")
    assert table["outcome"].tolist() == ["no", "yes"] * 8


def test_a_header_with_blanks_is_not_passed_over_for_the_first_case(read):
    table = read(["name,town,size,,", "Ann,York,5,x,y", "Bob,Bath,7,x,y"])
    assert table["name"].tolist() == ["Ann", "Bob"]


def test_the_separator_is_one_that_the_header_has(read):
    table = read(["tags,kind", *["a;b;c,d;e", "a;b,c;d;e"] * 9], target="kind")
    assert table["tags"].tolist() == ["a;b;c", "a;b"] * 9


def test_repeated_names_are_numbered_as_pandas_does(read):
    lines = ["mass,unit,size,unit,y", "1,g,2,ml,a", "3,kg,4,l,b"]
    table = read(lines)
    assert list(table) == list(pd.read_csv(io.StringIO("\n".join(lines))))
    assert "2 columns are named 'unit'" in notes(table)
    assert list(read(lines, ignore="unit")) == ["mass", "size", "y"]
    assert list(read(lines, ignore="unit.1")) == ["mass", "unit", "size", "y"]
    for role in ("target", "id"):
        with pytest.raises(ValueError, match="2 columns are named 'unit'"):
            read(lines, **{role: "unit"})


def test_row_names_from_r_name_the_rows(read):
    table = read(['"mpg"\t"gears"', '"Fiat"\t32.4\t4', '"Volvo"\t21.4\t5'])
    assert table.to_dict() == {
        "mpg": {"Fiat": 32.4, "Volvo": 21.4},
        "gears": {"Fiat": 4, "Volvo": 5},
    }
    with pytest.raises(ValueError, match="Row 2 has 3 cell"):  # no names, but a decimal comma
        read(["x,y", "1,5,a", "1,7,b"])


def test_an_unnamed_first_column_can_be_the_id(read):
    lines = [",x", "K1,5", "K2,7"]
    assert "id='index'" in notes(read(lines))
    assert read(lines, id="index").index.tolist() == ["K1", "K2"]


@pytest.mark.parametrize(
    "cell, expected",
    [
        ("2021/03/01 3:00:00 PM GMT+2", datetime(2021, 3, 1, 13)),
        ("2021-03-01 15:00 UTC-5", datetime(2021, 3, 1, 20)),
        ("1 March 2021 15:00 UTC +5:30", datetime(2021, 3, 1, 9, 30)),
        ("2021-03-01 15:00:00 GMT+0100", datetime(2021, 3, 1, 14)),
        ("2021-03-01T15:00:00.250Z", datetime(2021, 3, 1, 15, 0, 0, 250_000)),
        ("2021-03-01 15:00:00+02", datetime(2021, 3, 1, 13)),
        ("Sep-63", datetime(1963, 9, 1)),
        ("$56.7M", 56_700_000),
        ("-€1.2bn", -1_200_000_000),
        ('="1.25"', 1.25),
        ('="007"', "007"),
    ],
)
def test_a_cell_has_this_value(cell, expected, read):
    assert read(["x,y", f"{cell},a", f"{cell},b"])["x"].tolist() == [expected] * 2


@pytest.mark.parametrize(
    "form", ["5 ft {} in", "{}-Sep", "Q1 20{:02}", "{}. März 2020", "<{}", "INR {}", "{}h 30m"]
)
def test_measures_that_are_not_read_get_a_warning(form, read):
    lines = ["x,y", *(f"{form.format(n)},a" for n in range(1, 25))]
    with pytest.warns(kdml.TableWarning, match="'x' has figures such as"):
        read(lines)
    table = read(lines, categorical="x")
    with pytest.warns(kdml.TableWarning, match="'x' holds figures such as"):
        kdml.DensityFeatures().fit(table[["x"]], [0, 1] * 12)


def test_a_word_for_a_gap_does_not_make_the_usual_ones_errors(read):
    lines = ["x,region", "1,EU", "NA,NA", "Unknown,EU", "4,EU"]
    with pytest.raises(ValueError, match="'Unknown' is not a number.*missing="):
        read(lines)
    table = read(lines, missing="Unknown")
    assert table["x"].isna().tolist() == [False, True, True, False]
    assert table["region"].tolist() == ["EU", "NA", "EU", "EU"]
    assert "read 'NA' as a category" in notes(table)


def test_the_advice_for_ragged_rows_names_them_all(read):
    lines = [HEADER, *CASES, "end of report", "page 1"]
    with pytest.raises(ValueError, match=r"skip_rows=\[18, 19\]"):
        read(lines)
    assert len(read(lines, skip_rows=[18, 19])) == 16


def workbook(*edits, rows=None, epoch=None):
    """Return a workbook in whose parts, and their names, each (pattern, text) is replaced."""
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    for row in rows or [["rate", "day", "ok"], [0.125, datetime(2024, 3, 1), "yes"]]:
        book.active.append(row)
    book.active["A2"].number_format = "General" if rows else "0.0%"
    saved = io.BytesIO()
    edited = io.BytesIO()
    book.save(saved)
    unused = {pattern for pattern, _ in edits}
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(edited, "w") as new:
        for name in old.namelist():
            both = f"{name}\0{old.read(name).decode()}"
            for pattern, text in edits:
                both, n_changes = re.subn(pattern, text, both)
                unused -= {pattern} if n_changes else set()
            new.writestr(*both.split("\0"))
    assert unused == set(), "an edit changed nothing"
    return edited.getvalue()


def with_other_time_stamp(data):
    return data[:10] + b"\x01\x02\x03\x04" + data[14:]


WORKBOOKS = {
    "plain": workbook(),
    "carriage return": workbook((">yes<", ">yes_x000D_\n<"), (">ok<", ">ok_x000A_<")),
    "strict": workbook(
        (
            r"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006",
            r"purl.oclc.org/ooxml/\1",
        )
    ),
    "styles elsewhere": workbook((r"styles\.xml", "looks.xml")),
    "empty fill": workbook((r"<fill><patternFill ?/></fill>", "<fill/>")),
    "no cell references": workbook((r'(<c|<row) r="\w+"', r"\1")),
    "1904": workbook(epoch=datetime(1904, 1, 1)),
    "headers that disagree": with_other_time_stamp(workbook()),
}


@pytest.mark.parametrize("form", WORKBOOKS)
def test_a_valid_workbook_reads_as_it_shows(form, read):
    filters = list(warnings.filters)
    table = read(WORKBOOKS[form])
    assert table.to_dict("records") == [{"rate": 12.5, "day": datetime(2024, 3, 1), "ok": "yes"}]
    assert warnings.filters == filters


@pytest.mark.parametrize(
    "form, expected",
    [
        *((form, 12.5) for form in (r"0.0\\ %", '0.0" "%', "0.0\u202f%", "%0.0", "[Red]0.0_ %")),
        *((form, 0.125) for form in ('0.0" (of 100%)"', r"0.0\\%", "0.0_%", "[$%-409]0.0")),
    ],
)
def test_only_a_bare_percent_sign_scales(form, expected, read):
    data = workbook((r"0\.0%", form.replace('"', "&quot;")))
    assert read(data)["rate"].tolist() == [expected]


def with_strings(index, *strings):
    """Return a workbook whose 99 towns are all the shared string with this index."""
    rows = [["x", "town"], *([n, "here"] for n in range(99))]
    data = workbook((r'(<c r="B(?!1")\d+").*?</c>', rf'\1 t="s"><v>{index}</v></c>'), rows=rows)
    with zipfile.ZipFile(file := io.BytesIO(data), "a") as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some versions of openpyxl have written such a part
        items = "".join(f"<si><t>{string}</t></si>" for string in strings)
        archive.writestr("xl/sharedStrings.xml", f"<sst>{items}</sst>")
    return file.getvalue()


@pytest.mark.parametrize("index, n_towns", [("-1", 0), ("", 0), ("1", 99)])
def test_a_cell_that_points_at_no_string_is_blank(index, n_towns, read):
    assert read(with_strings(index, "x", "town")).iloc[:, 1].count() == n_towns


def test_a_shared_string_counts_for_each_of_its_cells(read, monkeypatch):
    monkeypatch.setattr(grid, "MAX_BYTES", 50_000)
    monkeypatch.setattr("kdml._io.workbook.CalamineWorkbook", None)  # which would copy them all
    with pytest.raises(ValueError, match="past the limit"):
        read(with_strings(2, "x", "town", "y" * 999))


def test_a_workbooks_limits_count_the_cells_of_the_sheet_that_is_read(read, monkeypatch):
    book = openpyxl.Workbook()
    book.active.title = "log"
    cases = book.create_sheet("cases")
    for n in range(600):
        book.active.append([n, n])
    for n in range(400):
        cases.append([n, n % 2] if n else ["x", "y"])
    book.save(file := io.BytesIO())
    monkeypatch.setattr(grid, "MAX_CELLS", 1000)
    monkeypatch.setattr(grid, "MAX_BYTES", 10_000)  # less than the XML of either sheet
    assert (
        len(read(file.getvalue(), target="y")) == len(read(file.getvalue(), sheet="cases")) == 399
    )
    with pytest.raises(ValueError, match="past the limit"):
        read(file.getvalue(), sheet="log")


def test_day_numbers_follow_the_workbooks_date_system(read):
    rows = [["day"], [datetime(2024, 3, 1)], [(datetime(2024, 3, 2) - datetime(1904, 1, 1)).days]]
    data = workbook(
        rows=[["n", *rows[0]], [1, *rows[1]], [2, *rows[2]]], epoch=datetime(1904, 1, 1)
    )
    assert read(data)["day"].tolist() == [datetime(2024, 3, 1), datetime(2024, 3, 2)]


FORMULAS = [["x", "twice"], [1, "=2*A2"], [3, "=2*A3"]]
STORED_ZERO = (r"</f><v ?/>|</f><v></v>", "</f><v>0</v>")


def test_formulas_that_were_never_computed_are_refused_if_used(read):
    data = workbook(STORED_ZERO, rows=FORMULAS)
    with pytest.raises(ValueError, match="rows 2, 3 of column 'twice'.* formula but not its value"):
        read(data)
    assert read(data, ignore="twice")["x"].tolist() == [1, 3]
    with pytest.warns(kdml.TableWarning, match="Every formula in the sheet has the value 0"):
        read(workbook(STORED_ZERO, (' fullCalcOnLoad="1"', ""), rows=FORMULAS))
    computed = workbook(STORED_ZERO, ("A3</f><v>0", "A3</f><v>6"), rows=FORMULAS)
    assert read(computed)["twice"].tolist() == [0, 6]


def test_errors_and_long_integers_in_a_workbook(read):
    rows = [["id", "x"], [111, "#N/A"], [222, "#REF!"], [333, 4]]
    data = workbook(("#REF!", "#SPILL!"), (">111<", ">123456789012345679<"), rows=rows)
    table = read(data, id="id")
    assert table["x"].isna().to_dict() == {"123456789012345679": True, "222": True, "333": False}
    assert "'#N/A', '#SPILL!' as a gap" in notes(table)


def test_a_far_cell_is_refused_before_the_sheet_is_filled(read):
    with pytest.raises(ValueError, match="past the limit"):
        read(workbook(('r="C2"', 'r="XFD1048576"')))


def to_parquet(table):
    parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


NOTE = "x" * 10_000
REPEATS = pa.DictionaryArray.from_arrays([0] * 200, [NOTE])
DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}


@pytest.mark.parametrize(
    "column, how",
    [
        (REPEATS, {}),
        (REPEATS, {"store_schema": False}),
        (pa.array([NOTE] * 200), DELTA),
        (pa.array([NOTE] * 200, pa.large_string()), {"row_group_size": 50}),
        (pa.array([NOTE.encode()] * 200, pa.binary(len(NOTE))), {}),
        (pa.array([[NOTE] * 200]), {}),
        (pa.array([{"note": NOTE}] * 200), {}),
        (pa.array([[("note", NOTE)]] * 200, pa.map_(pa.string(), pa.string())), {}),
    ],
)
def test_parquet_is_measured_before_it_is_unpacked(column, how, read, monkeypatch):
    parquet.write_table(pa.table({"note": column}), file := io.BytesIO(), **how)
    assert len(read(file.getvalue(), categorical="note")) == len(column)
    monkeypatch.setattr(grid, "MAX_BYTES", 1_000_000)
    monkeypatch.delattr(pd, "read_parquet")
    with pytest.raises(ValueError, match="past the limit"):
        read(file.getvalue())


LONG = [123456789012345678, 123456789012345679]


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(LONG),
        pa.array([2**64 - 2, 2**64 - 1], pa.uint64()),
        pa.array(map(Decimal, LONG), pa.decimal128(38, 0)),
        pa.array(["007", "1.50"]),
        pa.array([b"K1", b"K2"]),
        pa.array([LONG[1], None]),
    ],
)
def test_an_id_in_parquet_comes_out_as_it_went_in(ids, read):
    table = read(to_parquet(pa.table({"id": ids, "x": [1, 2]})), id="id")
    assert table.index.tolist() == ids.cast("string").fill_null("").to_pylist()


@pytest.mark.parametrize(
    "index, name",
    [
        (pd.RangeIndex(100, 102, name="loan"), "loan"),
        (pd.RangeIndex(2, name="loan"), "loan"),
        (pd.Index(LONG, name="loan"), "loan"),
        (pd.Index(["a", "b"]), "index"),
        (pd.MultiIndex.from_arrays([[5, 6], ["a", "b"]], names=["loan", "part"]), "loan"),
    ],
)
def test_a_stored_index_is_found(index, name, read):
    table = read(pd.DataFrame({"x": [1, 2]}, index).to_parquet(), id=name)
    assert table.index.tolist() == index.get_level_values(0).astype(str).tolist()


def test_parquet_gives_the_model_that_the_frame_gives(read):
    X = pd.DataFrame(
        {
            "size": pd.Categorical(["S", "XL", None, "M"], ["S", "M", "L", "XL"], ordered=True),
            "branch": pd.Categorical([7, 30, 7, 12]),
            "at": [time(6), time(18), None, time(12)],
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "sent": pd.date_range("2024-03-01", periods=4, tz="Asia/Tokyo"),
            "paid": [True, False, None, True],
            "price": [Decimal("1.5"), Decimal("2"), None, Decimal("0.1")],
        }
    )
    y = [0, 1, 0, 1]
    from_file = read(X.to_parquet())
    found = kdml.DensityFeatures().fit(from_file, y)
    expected = kdml.DensityFeatures().fit(X, y)
    assert [c.kind for c in found.schema_.columns] == [c.kind for c in expected.schema_.columns]
    assert (found.transform(from_file) == expected.transform(X)).all()
    assert (expected.transform(read(X.to_parquet(), model=expected)) == expected.transform(X)).all()


def test_a_polars_enum_in_parquet_keeps_its_order(read):
    frame = pl.DataFrame({"size": pl.Series(["L", "S", "M"], dtype=pl.Enum(["S", "M", "L"]))})
    frame.write_parquet(file := io.BytesIO())
    size = read(file.getvalue())["size"]
    assert size.cat.ordered and size.cat.codes.tolist() == [2, 0, 1]


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="pyarrow has UUIDs from version 18")
def test_a_uuid_in_parquet_is_an_id(read):
    key = uuid.UUID(int=2**100)
    table = pa.table({"id": pa.array([key.bytes], pa.uuid()), "x": [1]})
    assert read(to_parquet(table), id="id").index.tolist() == [str(key)]
