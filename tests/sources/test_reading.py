"""Files as people save them give the clean file's numbers, or a message that names the cause."""

import gzip
import io
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from eigenline.errors import InputError
from eigenline.sources.files import delimited, text
from eigenline.sources.files import workbook as workbooks
from tests.support import factor_table, numbers, read

CLEAN = {"a": [950, 1200.5, -980], "b": [1, 2, 4]}
FORMS = {
    "bom and crlf": "\ufeffa,b\r\n950,1\r\n1200.5,2\r\n-980,4\r\n",
    "carriage returns": "a,b\r950,1\r1200.5,2\r-980,4",
    "utf-16 with tabs": "a\tb\n950\t1\n1200.5\t2\n-980\t4\n".encode("utf-16"),
    "gzip": gzip.compress(b"a,b\n950,1\n1200.5,2\n-980,4\n"),
    "decimal comma": "n;a;b\nx;950,0;1\ny;1.200,5;2\nz;-980;4",
    "quoted decimal comma": 'a,b\n950,1\n"1200,5",2\n-980,4',
    "pipes with padding": "a | b\n950 | 1\n1200.5 | 2\n-980 | 4",
    "runs of spaces": "     a   b\n   950   1\n1200.5   2\n  -980   4  \n",
    "aligned names": "place      a       b\nNew York   950     1\nRome       1200.5  2\nSan Jose   -980    4",
    "sep line": "sep=;\na;b\n950;1\n1200.5;2\n-980;4",
    "thousands and brackets": 'a,b\n950,1\n"1,200.5",2\n(980),4',
    "spaces and a unicode minus": "a;b\n950;1\n1\u202f200,5;2\n−980;4",
    "currency and percent": 'a,b\n$950,1%\n"$1,200.50",2 %\n-$980,4%',
    "euros": "a;b\n950,00 €;1\n1.200,50 €;2\n-980,00 €;4",
    "title rows": "Sales, by region\nMade on: Monday\n\na,b\n950,1\n1200.5,2\n-980,4",
    "padded titles and empty columns": ",Report 2026,,\n,,,\n,a,,b\n,950,,1\n,,,\n,1200.5,,2\n,-980,,4\n,,,\n",
    "comments": "# from the plant, line 2\na,b\n950,1\n# checked\n1200.5,2\n\n-980,4\n",
    "commented header": "# a b\n950 1\n1200.5 2\n-980 4\n",
    "units": "n,a,b\n,(kg),°C\nx,950,1\ny,1200.5,2\nz,-980,4",
    "trailing delimiter": "a,b\n950,1,\n1200.5,2,\n-980,4,",
    "trailing delimiter on some": "a,b,\n950,1\n1200.5,2,\n-980,4",
    "header one short": "a,b\nx,950,1\ny,1200.5,2\nz,-980,4",
    "r row numbers": '"a" "b"\n"1" 950 1\n"2" 1200.5 2\n"3" -980 4',
    "pandas index": ",a,b\n0,950,1\n1,1200.5,2\n2,-980,4",
    "pandas index saved twice": "Unnamed: 0,a,b\n7,950,1\n3,1200.5,2\n5,-980,4",
    "totals and a footnote": "n,a,b\nx,950,1\ny,1200.5,2\nz,-980,4\nTotal,1170.5,7\n\nSource: our own figures",
    "totals under a counter": "no,a,b\n1,950,1\n2,1200.5,2\n3,-980,4\n합계,1170.5,7",
    "repeated header": "a,b\n950,1\n1200.5,2\na,b\n-980,4",
    "line break in a cell": 'n,a,b\n"two\nlines",950,1\ny,1200.5,2\nz,-980,4',
    "ids like comments": "n,a,b\n# 1,950,1\n//x,1200.5,2\n# a remark\nz,-980,4",
    "dashes for units": "n,a,b\n,-,-\nx,950,1\ny,1200.5,2\nz,-980,4",
    "dashes for units, and no names": "a,b\n-,-\n950,1\n1200.5,2\n-980,4",
    "a markdown fence": "```csv\na,b\n950,1\n1200.5,2\n-980,4\n```\n",
    "a rating called average": "rating,a,b\nAverage,950,1\nGood,1200.5,2\nAverage,-980,4",
    "mean and sd": "n,a,b\nx,950,1\ny,1200.5,2\nz,-980,4\nMean,390.17,2.33\nSD,1193,1.5",
    "a person called Max": "n,a,b\nx,950,1\ny,1200.5,2\nMax,-980,4",
    "units that are numbers": "n,a,b\n,EUR,1\nx,950,1\ny,1200.5,2\nz,-980,4",
    "currencies in letters": "a;b\n950 zł;kr 1\n1 200,5 zł;kr 2\n-980 zł;kr 4",
    "markdown": "| a | b |\n|---|---:|\n| 950 | 1 |\n| 1200.5 | 2 |\n| -980 | 4 |",
    "a footer of two lines": "n,a,b\nx,950,1\ny,1200.5,2\nz,-980,4\n,,\nInternal,,\nAcme,,",
    "pandas margins": "n,a,b\nx,950,1\ny,1200.5,2\nz,-980,4\nAll,390.17,2.333",
    "a place called All Saints": "n,a,b\nx,950,1\ny,1200.5,2\nAll Saints,-980,4",
    "codes like currencies": "n,a,b\nKR001,950,1\nKR002,1200.5,2\nKR007,-980,4",
    "json lines": '{"a": 950, "b": 1}\n{"b": 2, "a": 1200.5}\n\n{"a": "-980", "b": 4}\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_numbers(form, save):
    assert numbers(read(save(FORMS[form]))).to_dict("list") == CLEAN


@pytest.mark.parametrize(
    ("content", "options", "wanted"),
    [
        ('a,b\n950,1\n"1,200",2\n980,4', {}, {"a": [950, 1200, 980], "b": [1, 2, 4]}),
        ("n;a;b\nx;3,5;1\ny;2.000,5;2\nz;1,25;4", {}, {"a": [3.5, 2000.5, 1.25], "b": [1, 2, 4]}),
        ("a;b\n950;1\n1,200;2", {"decimal": "comma"}, {"a": [950, 1.2], "b": [1, 2]}),
        ("a,b\n$5.50,1\n $ -   ,2", {}, {"a": [5.5, 0], "b": [1, 2]}),
        ("ID (mm),b\n20,1\n25,2", {}, {"ID (mm)": [20, 25], "b": [1, 2]}),
        ("a,b\nTRUE,1\nfalse,2", {}, {"a": [1, 0], "b": [1, 2]}),
        ("1.5,7\n3.5,2\n9,4", {}, {"column 1": [1.5, 3.5, 9], "column 2": [7, 2, 4]}),
        ("land,2019,2020\nx,1.5,2\ny,3,5", {}, {"2019": [1.5, 3], "2020": [2, 5]}),
        ("0,1\n1.5,2.5\n3.5,5.5", {}, {"0": [1.5, 3.5], "1": [2.5, 5.5]}),
        ("gene,s1,s2,s3\na,1,2,3.5\nb,6,5,9", {"transpose": True}, {"a": [1, 2, 3.5], "b": [6, 5, 9]}),
        ("a,a\n1,2\n3,5", {"duplicate_names": "number"}, {"a": [1, 3], "a (2)": [2, 5]}),
        ("a,b\n1,2\n3,5\n4", {"short_rows": "drop"}, {"a": [1, 3], "b": [2, 5]}),
        ("n,a,b\nx,1,2\ny,3,5\nTotal,9,9", {"totals_row": "keep"}, {"a": [1, 3, 9], "b": [2, 5, 9]}),
        ("time,points\n10,9\n11,7\n12,6\n13,2", {}, {"time": [10, 11, 12, 13], "points": [9, 7, 6, 2]}),
        (
            "설비,온도,압력\n똠1,20.5,3\n가2,21.5,4\n나3,19,6".encode("cp949"),
            {},
            {"온도": [20.5, 21.5, 19], "압력": [3, 4, 6]},
        ),
        ("Größe,é\n1,2\n3,5".encode("mac_roman"), {"encoding": "mac_roman"}, {"Größe": [1, 3], "é": [2, 5]}),
    ],
)
def test_particular_files(content, options, wanted, save):
    assert numbers(read(save(content), **options)).to_dict("list") == wanted


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "a header and no rows"),
        ("a,b\n1,2\n", {}, "only one row"),
        ("a,b\nx,y\nz,w\n", {}, "no numeric column"),
        ("a,b\n1,2\n3,oops\n4,5\n", {}, "table.csv, line 3, column 'b': 'oops' is not a number"),
        ("a,b\nx,2\n3,4\n4,5\n", {}, "line 2, column 'a': 'x' is not a number"),
        ("a,b\n1,2\n\n3,inf\n4,5\n", {}, "line 4, column 'b': 'inf' is not a finite number"),
        ("a,b\n1,2\n3,1e200\n4,5\n", {}, "line 3, column 'b'"),
        ("a,b\n1,?x\n3,4\ninf,5\n", {}, "(?s)line 2, column 'b'.*line 4, column 'a'"),
        ("a,b\n5%,1\n6%,2\n0.07,4", {}, "line 4, column 'a'"),
        ("a,b\n1,2,\n3,4,5\n4,9,", {}, "line 3: field 3 holds '5'"),
        ("a;b\n950;1\n1,200;2\n980;4", {}, "'1,200' is ambiguous.*decimal="),
        ("a;b\n950;1\n1.200;2\n980;4", {}, "'1.200' is ambiguous.*decimal="),
        ("a;b\n987 €;1\n1.251 €;2\n764 €;4", {}, "'1.251' is ambiguous.*decimal="),
        ("a\tb\n987\t1\n1.251\t2\n764\t4", {}, "'1.251' is ambiguous.*decimal="),
        ("t,a,b\nSat 03/01/2026,1,2\nSun 04/01/2026,3,5", {"time": "t"}, "'Sat 03/01/2026' is ambiguous.*dates="),
        ("t,a,b\n01/02/2026,1,2\n01/03/2026,3,5", {"time": "t"}, "'01/02/2026' is ambiguous.*dates="),
        ("t,a,b\n2026-01-02,1,2\nsoon,3,5\n2026-01-04,4,4", {"time": "t"}, "line 3, column 't': 'soon' is not a date"),
        ("t,a,b\n26/01/31,1,2\n26/02/01,3,5", {"time": "t"}, "'26/01/31' is ambiguous.*year-first"),
        (
            "n,a,b\nTotal,9,12\nx,1,2\ny,3,5\nz,4,2",
            {},
            "(?s)line 2, column 'n': 'Total' looks like a total.*totals_row='keep'",
        ),
        ("a,b,a\n1,2,3\n4,5,7", {}, "duplicate name 'a'.*duplicate_names="),
        ("a,b,c\n1,2,3\n4,5,7\n8,9", {}, "line 4 has 2 fields.*cut off.*short_rows="),
        ('n,a,b\nx,1,2\n"y,3,4\nz,5,7\nw,1,1\n', {}, "line 3: a quote is opened and not closed"),
        ("n,a,b\nx,1,2\ny,3,5\nTotal,9,9", {}, "line 4 is called 'Total'.*totals_row="),
        ("a,c\n1,\n3,\n4,\n5,7", {}, r"only one numeric column.*'c' \(75% empty\).*include="),
        ("a,b\n1,2\n3,5", {"exclude": ["c"]}, "no column 'c'"),
        ("ab,AB,c\n1,2,3\n3,5,4", {"exclude": ["Ab"]}, "could be 'ab' and 'AB'"),
        (gzip.compress(b"a,b\n1,2\n3,5\n", mtime=0)[:-6], {}, "cut off"),
        (b"PAR1 and no more", {}, "damaged or cut off"),
    ],
)
def test_a_fault_is_named(content, options, message, save):
    with pytest.raises(InputError, match=message):
        read(save(content), **options)


def test_every_column_that_is_left_out_has_its_reason(save):
    rows = [f"{n + 1},2026-01-01,{'ab'[n % 2]},14.62,,{n * 0.5},{100 + n * n},{n % 7}" for n in range(1000)]
    columns = read(save("\n".join(["id,day,line,setpoint,spare,rising,whole,other", *rows]))).columns
    assert (columns.features, columns.side) == (["rising", "whole", "other"], {"id": "id"})
    reasons = {"id": "an id, which names the rows", "day": "a date or time", "line": "text", "spare": "empty"}
    assert columns.excluded == reasons | {"setpoint": "constant at 14.62"}


def test_a_row_of_empty_cells_is_skipped_with_a_note_and_one_of_missing_values_is_kept(save):
    checked = read(save("a,b\n1,2\n,\nNA,NA\n3,5\n4,4\n,\n"))
    assert (checked.rows, checked.notes) == (4, ["1 row with every cell empty skipped."])


def test_missing_spellings_and_a_gap_in_every_row(save):
    checked = read(save("a,b,c\n,2,3\n1,#DIV/0!,4\n2,3,n/a\n-,5,7\n4,NULL,8\n5,6,-999"), missing=["-999"])
    assert (checked.rows, checked.filled) == (6, {"a": 2, "b": 2, "c": 2})


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-01-13 14:05",
        "13/01/2026 14:05",
        "1/13/2026 2:05 PM",
        "13.01.26 14:05",
        "2026/1/13 14:05",
        "202601131405",
        "13 Jan 2026 14:05",
        "13-Jan-26 14:05",
        "Tue 13/01/2026 14:05",
        "2026-01-13 (화) 14:05",
        "2026년 1월 13일 오후 2:05",
        "2026. 1. 13. 14:05",
        "2026-01-13T23:05:00+09:00",
    ],
)
def test_dates_in_their_usual_spellings(spelling, save):
    times = read(save(f"t,a,b\n{spelling},1,2\n{spelling},3,5"), time="t").stats.sample.beside("time")
    assert times.tolist() == [pd.Timestamp("2026-01-13 14:05").timestamp()] * 2


def test_dates_with_the_year_first(save):
    sample = read(save("t,a,b\n26/01/31,1,2\n26/02/01,3,5"), time="t", dates="year-first").stats.sample
    assert sample.beside("time").tolist() == [pd.Timestamp(day).timestamp() for day in ("2026-01-31", "2026-02-01")]


def test_a_month_and_a_year(save):
    sample = read(save("t,a,b\nDec-25,1,2\nJan-26,3,5"), time="t").stats.sample
    assert sample.beside("time").tolist() == [pd.Timestamp(day).timestamp() for day in ("2025-12-01", "2026-01-01")]


@pytest.mark.parametrize("name", ["Customer No", "SKU", "STOREID", "Order #", "no"])
def test_a_key_or_a_counter_in_any_order_is_no_feature(name, save):
    table = factor_table(12, 2)
    table.insert(0, name, np.random.default_rng(0).permutation(12) * (1 if name == "no" else 37) + 1)
    assert read(save(table)).columns.side == {"id": name}


@pytest.mark.parametrize("labels", [["Yes", "No", "Maybe"], ["1", "2", "3+"]])
def test_classes_that_partly_look_like_numbers(labels, save):
    checked = read(save(factor_table(12, 2).assign(grade=labels * 4)), target="grade")
    assert checked.stats.sample.beside("target").tolist() == labels * 4


def test_a_class_is_the_same_in_a_file_that_writes_it_as_a_float(save):
    parts = save("a,b,y\n1,2,0\n3,5,1", "1.csv"), save("a,b,y\n4,2,0.0\n2,2,1.0", "2.csv")
    assert set(read(*parts, target="y", task="classification").stats.sample.beside("target")) == {"0", "1"}


def test_a_sign_must_mean_the_same_in_every_file(save, tmp_path):
    percents = save("a,b\n20%,$1\n35%,$2", "percents.csv")
    fractions = workbook(tmp_path / "book.xlsx", data=[["a", "b"], [0.25, 1], [0.3, 4]])
    for files in ((percents, fractions), (fractions, percents)):
        with pytest.raises(InputError, match=r"column 'a' has percents .* and fractions"):
            read(*files)
    with pytest.raises(InputError, match=r"column 'b' is in ₩, and the first file's is in \$"):
        read(percents, save("a,b\n25%,₩1400\n30%,₩2800"))
    assert numbers(read(percents, save("a,b\n25,1\n30,4")))["a"].tolist() == [20, 35, 25, 30]


def test_names_match_whatever_their_case_spaces_and_unicode_form(save):
    first = save("온도,Flow Rate,b\n1,2,3\n3,5,4", "parts/1.csv")
    save(pd.DataFrame({"B": [9], "flowrate ": [8.5], unicodedata.normalize("NFD", "온도"): [7]}), "parts/2.parquet")
    save("junk", "parts/~$1.csv")
    assert numbers(read(first.parent, exclude=[" B"])).to_dict("list") == {"온도": [1, 3, 7], "Flow Rate": [2, 5, 8.5]}
    with pytest.raises(InputError, match="is missing 'b'"):
        read(first, save("온도,Flow Rate\n1,2"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_keeps_its_ids_and_reads_numbers_stored_as_text(tmp_path):
    rows = [["Title"], [], ["code", "a", "b"], ["007", 1.234, "2,5"], ["7", 3, "#N/A"], ["NA", 4, 6]]
    checked = read(workbook(tmp_path / "book.xlsx", notes=[["Read me"]], data=rows), id="code")
    assert checked.stats.sample.beside("id").tolist() == ["007", "7", "NA"]
    np.testing.assert_array_equal(numbers(checked), [[1.234, 2.5], [3, np.nan], [4, 6]])


def test_several_sheets_with_data_need_the_option(tmp_path):
    path = workbook(
        tmp_path / "book.xlsx", one=[["a", "b"], [1, 2], [3, 5]], two=[["a", "b"], [7, 2], [3, "x"], [1, 1]]
    )
    with pytest.raises(InputError, match=r"'one' and 'two'\. Give sheet="):
        read(path)
    assert read(path, sheet="1").rows == 2
    with pytest.raises(InputError, match="sheet 'two', row 3, column 'b': 'x'"):
        read(path, sheet="Two")


@pytest.mark.parametrize("kind", ["ods", "xls", "feather", "parquet", "jsonl"])
def test_other_formats(kind, tmp_path):
    table, path = factor_table(20, 3).round(6), tmp_path / f"table.{kind}"
    if kind == "xls":
        import xlwt

        book = xlwt.Workbook()
        sheet = book.add_sheet("data")
        for (row, column), value in np.ndenumerate(np.vstack([table.columns, table.astype(object)])):
            sheet.write(row, column, value)
        book.save(path)
    else:
        writers = {"ods": table.to_excel, "jsonl": lambda path: table.to_json(path, orient="records", lines=True)}
        (writers.get(kind) or getattr(table, f"to_{kind}"))(path)
    pd.testing.assert_frame_equal(numbers(read(path)), table)


@pytest.mark.parametrize(("cell", "ending"), [("oops", "\n"), ("inf", "\r\n"), ("oops", "\r")])
def test_a_bad_cell_deep_in_a_file_has_its_true_line(cell, ending, save, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(text, "_FOOT", 1001)
    lines = ["Title", "", "n,a,b", *(f"r{row},{row % 97}.5,{row % 13}" for row in range(60_000))]
    lines[100], lines[20_000], lines[45_000], lines[45_010] = "", '"two\nlines",1,2', "", f"r,1,{cell}"
    with pytest.raises(InputError, match=f"line 45012, column 'b': '{cell}'"):
        read(save(ending.join(lines)))


def test_what_the_first_rows_suggest_is_not_trusted_for_the_rest(save):
    lines = [f"{row % 9},{row % 7},offline," for row in range(1500)]
    rest = [f"1.5,{row % 7},{row},remark" for row in range(2000)]
    path = save("\n".join(["a,b,sensor,remark", *lines, *rest]))
    with pytest.raises(InputError, match="'sensor' starts with text, but most of its cells are numbers"):
        read(path)
    checked = read(path, exclude=["sensor"])
    assert (numbers(checked)["a"].iloc[-1], checked.columns.excluded["remark"]) == (1.5, "text")


def test_input_past_a_limit_is_refused(save, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="line longer than the limit"):
        read(save("a,b\n1," + "9" * 9_000_000))
    with pytest.raises(InputError, match="200,001 columns, and the limit is 200,000"):
        read(save(("1," * 200_000 + "1\n") * 3))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match=r"spans [\d,]+ cells"):
        read(tmp_path / "far.xlsx")
    monkeypatch.setattr(workbooks, "LARGEST_WORKBOOK", 1_000_000)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2_000_000)
    with pytest.raises(InputError, match="unpacks to 2 MB"):
        read(save(packed.getvalue(), "packed.xlsx"))
