"""CSV files as people save them."""

import csv
import io
import math
import random
import struct
import zipfile
from datetime import date

import pyarrow as pa
import pyarrow.csv
import pytest

import brainlake as bl
import flights
from support import contents, day, found, refused, typed, utc

CLEAN = """\
id,at,name,zip,amount,count,paid,born
007,2025-03-14T09:30:00,Zoë M,02134,1234.5,1200,true,1990-03-25
NA,2025-03-02T17:05:00,,94105,-0.25,3,false,1985-04-03
"""
EXPECTED = {
    "007": {"name": "Zoë M", "zip": "02134", "amount": 1234.5, "count": 1200, "paid": True}
    | {"born": date(1990, 3, 25)},
    "NA": {"zip": "94105", "amount": -0.25, "count": 3, "paid": False, "born": date(1985, 4, 3)},
}
HEADER, FIRST, SECOND = CLEAN.splitlines()


def edited(*pairs, text=CLEAN):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def dated(*spellings):
    old = ["2025-03-14T09:30:00", "2025-03-02T17:05:00", "1990-03-25", "1985-04-03"]
    return edited(*(text for pair in zip(old, spellings, strict=True) for text in pair))


GERMAN = edited(",", ";", "1234.5", "1.234,5", "-0.25", "-0,25", "1200", "1.200")
SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16 with its mark": CLEAN.encode("utf-16"),
    "CRLF": edited("\n", "\r\n"),
    "CR": edited("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": f"\n{HEADER}\n\n{FIRST}\n  \n,,,,,,,\n{SECOND}\n,,,\n\n",
    "title": f"Customers, March\n\n{CLEAN}",
    "title as wide as the table": f"Customers,,,,,,,\n,,,,,,,\n{CLEAN}",
    "title that is a column's name": f"ID\n{CLEAN}",
    "export details": f"Exported:,2025-04-01\nRows:,2\n{CLEAN}",
    "separator line": f"sep=;\n{GERMAN}",
    "joined files": f"{HEADER}\n{FIRST}\n{HEADER}\n{SECOND}\n",
    "tabs": edited(",", "\t"),
    "bars": edited(",", "|"),
    "semicolons": edited(",", ";"),
    "decimal commas": GERMAN,
    "spaces in thousands": edited("1.234", "1\u202f234", "1.200", "1 200", text=GERMAN),
    "commas in thousands": edited("1234.5", '"1,234.5"', "1200", '"1,200"'),
    "all quoted": '"' + edited(",", '","', "\n", '"\n"')[:-1],
    "padded": edited(",", " , ", "Zoë M", '"Zoë M"'),
    "last column empty": edited("\n", ",\n"),
    "last column empty but for the header": f"{HEADER}\n{FIRST},\n{SECOND},\n",
    "capitals": edited("id,at", "ID,At", "true", "TRUE", "false", "False"),
    "exponents": edited("1234.5", "1.2345E+03", "-0.25", "-2.5e-1"),
    "typographic minus": edited("-0.25", "\N{MINUS SIGN}0.25"),
    "brackets for minus": edited("-0.25", "(0.25)"),
    "minus last": edited("-0.25", "0.25-"),
    **{f"null as {null}": edited(",,", f",{null},") for null in ["NA", "n/a", "NULL", "\\N", '""']},
    "day first": dated("14/03/2025 09:30", "02/03/2025 17:05", "25/03/1990", "03/04/1985"),
    "month first": dated("3/14/2025 9:30 AM", "3/2/2025 5:05 pm", "3/25/1990", "4/3/1985"),
    "points": dated("14.03.2025 09:30", "02.03.2025 17:05", "25.3.1990", "3.4.1985"),
    "year first": dated("2025/03/14 09:30", "2025-03-02 18:05+01", "1990/3/25", "1985/04/03"),
    "names": dated(
        '"Fri, 14 Mar 2025 09:30:00 GMT"', '"March 2, 2025 17:05"', "25-MAR-1990", "3 April 1985"
    ),
}


@pytest.fixture
def brain():
    with bl.open("memory://") as brain:
        yield brain


@pytest.fixture
def load(brain, tmp_path):
    def run(text, /, id="id", **options):
        file = tmp_path / "rows.csv"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        brain.load(file, id=id, **options)
        return typed(contents(brain))

    return run


def column(*cells, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "v"), *enumerate(cells)])
    return text.getvalue()


def values(*cells):
    return typed({str(row): {} if cell is None else {"v": cell} for row, cell in enumerate(cells)})


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_brain(brain, load, spelling):
    assert load(SPELLINGS[spelling], time="at") == typed(EXPECTED)
    stamps = [commit.timestamp for commit in brain.transaction_log()]
    assert stamps == [utc(2025, 3, 14, 9, 30), utc(2025, 3, 2, 17, 5)]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_header_is_found_when_no_column_is_named(brain, load, spelling):
    load(SPELLINGS[spelling], id=None)
    assert sorted(entity.metadata["amount"] for entity in brain.find()) == [-0.25, 1234.5]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-be"), {"encoding": "UTF-16BE"}),
        (edited(",", "~"), {"delimiter": "~"}),
        (edited("Zoë M", "'Zoë M'"), {"quote": "'"}),
        (edited("Zoë M", '"Zoë\\ M"'), {"escape": "\\"}),
        (f'# a "remark\n{HEADER}\n#,,\n{FIRST}\n{SECOND}', {"comment": "#"}),
        (f'"stray\n{HEADER},more\n{CLEAN}', {"skip": 2}),
        (f"{CLEAN}Total,,,,1234.25,1203,,\n(2 rows)", {"footer": 2}),
        (f"{FIRST}\n{SECOND}", {"names": HEADER.split(",")}),
        (f"old\n{FIRST}\n{SECOND}", {"names": HEADER.split(","), "skip": 1}),
        (edited(",,", ",missing,"), {"null": "missing"}),
        (edited("born", "born,remark"), {"pad": True}),
        (
            edited("1200", "01200", "true", "Y", "false", "0"),
            {"types": {"count": "int", "paid": "bool"}},
        ),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_an_option_settles_what_the_file_cannot(load, text, options):
    assert load(text, time="at", csv=options) == typed(EXPECTED)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2.5", "NA", "None", "inf"], [1.0, 2.5, None, None, math.inf]),
        (["9223372036854775807", "-1", "+5"], [2**63 - 1, -1, 5]),
        (["9007199254740993", "0.5"], [2**53 + 1, 0.5]),
        (["0.10000000000000001", "1.000000000000000056e-01"], [0.1, 0.1]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1", "2", "pending"], [1, 2, "pending"]),
        (["2025-03-01", "2025-03-02 00:00", "soon"], [day(1), day(2), "soon"]),
        (["DE", "NA", "NULL"], ["DE", "NA", None]),
        (["1", "\N{NO-BREAK SPACE}2", "#DIV/0!"], [1, 2, "#DIV/0!"]),
        (["None", "-", "NA"], ["None", "-", None]),
        *(
            (cells, cells)
            for cells in [
                ["94105", "02134"],
                ["1", "12345678901234567890"],
                ["1.5", "3.14159265358979323846"],
                ["1.5", "9007199254740993.0"],
                ["1", "1e999"],
                ["1", "1e-999"],
                ["+14155550100", "4155550100"],
                ["555 123 456", "555 123 457"],
                ["1.10", "1.2.3"],
                ["12E3", "12F3"],
                ["1984", "Emma", "Ulysses"],
                ["(1)", "(2)"],
                ["yes", "no"],
                ["DE", "NA", "US"],
                ["2025-02-30", "2025-03-01"],
                ["2025-03-01 00:00:00.000000001"],
                [" a, b ", 'a "b"\r\nc'],
            ]
        ),
    ],
    ids=lambda cells: "|".join(map(str, cells)),
)
def test_a_column_takes_the_type_that_loses_nothing(load, cells, expected):
    assert load(column(*cells)) == values(*expected)


def test_floats_in_full_read_back(load):
    rng = random.Random(0)
    floats = [rng.random() * 10 ** rng.randint(-3, 15) for _ in range(1500)]
    floats += [struct.unpack("d", rng.randbytes(7) + b"\x41")[0] for _ in range(200)]
    floats += [5e-324, 2.0**-44, 1.7976931348623157e308]
    cells = [rng.choice(["{!r}", "{:.17g}", "{:.18e}"]).format(number) for number in floats]
    assert load(column(*cells)) == values(*floats)


@pytest.mark.parametrize(
    ("text", "told", "options", "expected"),
    [
        (column("7", "1,234"), 'line 3: the column "v": "1,234"', {"decimal": "."}, [7, 1234]),
        (column("1,234"), '"decimal"', {"decimal": ","}, [1.234]),
        (column("1,2"), '"1,2" is ambiguous', {"types": {"v": "text"}}, ["1,2"]),
        (column("1.234", delimiter=";"), '"decimal"', {"decimal": ","}, [1234]),
        (b"id,v\n0,a\n1,Zo\xeb", "line 3", {"encoding": "latin-1"}, ["a", "Zoë"]),
        ("id,v\n0,a".encode("utf-16-le"), '"encoding"', {"encoding": "utf-16le"}, ["a"]),
        ('id,v\n0,"Al" Y\n', 'line 2: the cell "Al" Y', {"quote": ""}, ['"Al" Y']),
        ('id,v\n0,"a" or "b"\n', '"quote"', {"quote": ""}, ['"a" or "b"']),
        ('id,v\n0,"a\n1,b\n', "line 2: a quote is never", {"quote": ""}, ['"a', "b"]),
        ('id,v\n0,"a\\"b"\n', '"escape"', {"escape": "\\"}, ['a"b']),
        ('id,v\r\n0,"a\r\nb"\r\n\r\n1', "line 5", {"pad": True}, ["a\r\nb", None]),
        ("id,v\n0,1\nTotal,1", '"footer"', {"footer": 1}, [1]),
        ("0,1\n1,2", '"names"', {"names": ["id", "v"]}, [1, 2]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doubt_names_the_option_that_settles_it(brain, load, text, told, options, expected):
    with refused(brain, bl.BrainyError, told) as caught:
        load(text)
    assert caught.value.file.endswith("rows.csv")
    assert load(text, csv=options) == values(*expected)


@pytest.mark.parametrize("time", [None, "v"])
@pytest.mark.parametrize(
    ("cell", "pattern", "expected"),
    [
        ("03/04/2025 00:00", "%d/%m/%Y %H:%M", utc(2025, 4, 3)),
        ("3-4-2025 1:00:00 PM", "%m-%d-%Y %I:%M:%S %p", utc(2025, 3, 4, 13)),
    ],
)
def test_an_ambiguous_date_names_its_patterns(brain, load, time, cell, pattern, expected):
    with refused(brain, bl.ValidationRefusedError, f'time_format="{pattern}"') as caught:
        load(column("", cell), time=time)
    assert (caught.value.line, caught.value.column) == (3, "v")
    assert cell in str(caught.value)
    load(column(cell), time=time, time_format=pattern)
    entity = brain.get("0")
    assert (entity.created_at if time else entity.metadata["v"]) == expected


def test_a_time_format_settles_the_order_in_every_column(brain, load):
    text = "id,at,born\na,2025-03-01,03/04/1990 12:00"
    loaded = load(text, time="at", time_format="%m/%d/%Y", timezone="Europe/Berlin")
    assert loaded == typed({"a": {"born": utc(1990, 3, 4, 11)}})
    assert brain.get("a").created_at == utc(2025, 2, 28, 23)


@pytest.mark.parametrize(
    ("text", "options", "told"),
    [
        (column("13/01/2025", "01/13/2025"), {}, "has its month first"),
        (column("03/04/25"), {"time": "v", "time_format": "%d/%m/%Y"}, "does not fit"),
        (column("2025-11-02 01:30"), {"timezone": "America/New_York"}, "line 2"),
        (column("1.5"), {"csv": {"types": {"v": "int"}}}, "not a whole number"),
        (column("1.5"), {"csv": {"decimal": ","}}, "decimal mark"),
        (column("maybe"), {"removed": "v"}, "not true or false"),
        ("id,v\n\na,1\n,2", {}, "line 4: row 2"),
        ("id,v\na,1,2", {}, "line 2"),
        ("id,v,v\na,1,2", {}, "two columns"),
        ("a,1.5\nb,2.5", {"id": None}, "looks like a value"),
        (b"id\na\x81", {"csv": {"encoding": "shift_jis"}}, "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows_are_refused(brain, load, text, options, told):
    with refused(brain, bl.ValidationRefusedError, told):
        load(text, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";"},
        {"delimiter": "::"},
        {"delimiter": '"'},
        {"decimal": ";"},
        {"encoding": "klingon"},
        {"skip": -1},
        {"types": {"v": "money"}},
        {"types": {"w": "int"}},
        {"types": {"id": "int"}},
    ],
    ids=str,
)
def test_options_that_make_no_sense_are_refused(brain, load, options):
    with refused(brain, bl.BadQueryParameterError):
        load(column("1"), csv=options)


def test_the_columns_with_roles_take_the_types_of_their_roles(brain, load):
    brain.add(id="2", type="7")
    text = "id,kind,body,gone,junk\n1.0,7,NA,no,03/04/2025\n2,7,,1,"
    load(text, type_column="kind", text="body", removed="gone", columns=[])
    assert [(row.id, row.type, row.data) for row in brain.find()] == [("1.0", "7", "NA")]


def test_a_row_of_data_is_not_taken_for_the_header(brain, load):
    with refused(brain, bl.BadQueryParameterError, 'no column "id"'):
        load("key,state\na,UT\nb,ID\nc,WA")


def test_a_format_for_numbers_reads_only_the_time_column(load):
    loaded = load("id,at,zip,n\na,1740787200,02134,5", time="at", time_format="epoch_s")
    assert loaded == typed({"a": {"zip": "02134", "n": 5}})


def test_codes_stay_text_in_a_later_load_and_corrected_numbers_do_not(load):
    load("id,zip,n\na,02134,about 5")
    assert load("id,zip,n\na,94105,5") == typed({"a": {"zip": "94105", "n": 5}})


def test_prices_are_text_unless_the_call_says_otherwise(load):
    prices = ["$1,234.50", "-$2", "(£3.00)", "4 €"]
    assert load(column(*prices)) == values(*prices)
    assert load(column(*prices), csv={"types": {"v": "float"}}) == values(1234.5, -2.0, -3.0, 4.0)


def test_a_list_of_one_column_keeps_its_commas(brain, load):
    load("id\nDoe, Jane\nRoe, Ann\n")
    assert found(brain) == ["Doe, Jane", "Roe, Ann"]


def test_a_header_in_another_case_means_the_known_field(load):
    load("id,due_date,Name\na,1,x")
    expected = {"a": {"due_date": 2, "Name": "y", "New": 3}}
    assert load("Id,Due Date,NAME,New\na,2,y,3") == typed(expected)


def test_the_files_of_one_load_share_their_types(brain, tmp_path):
    (tmp_path / "1.csv").write_text("id,zip,born\na,94105,03/04/1990")
    (tmp_path / "2.csv").write_text("BORN;ZIP;ID\n25/03/1990;02134;b")
    (tmp_path / "3.csv").write_text("")
    brain.load(tmp_path, id="id")
    assert contents(brain) == {
        "a": {"zip": "94105", "born": date(1990, 4, 3)},
        "b": {"zip": "02134", "born": date(1990, 3, 25)},
    }


def test_the_last_row_of_a_file_larger_than_memory_counts_for_the_first(tmp_path):
    last, filler = 40_000, '"' + "é,\n" * 100 + '"'
    rows = [f"{row},5,5,5,03/04/1990,{filler}" for row in range(last)]
    rows = ["id,a,b,c,d,e", *rows, f"{last},0.5,A7,none yet,25/03/1990,"]
    (tmp_path / "rows.csv").write_text("\r\n".join(rows), encoding="utf-8")
    with bl.open(tmp_path / "brain", memory_limit=1) as brain:
        assert brain.load(tmp_path / "rows.csv", id="id").added == last + 1
        first = {"a": 5.0, "b": "5", "c": 5, "d": date(1990, 4, 3), "e": filler[1:-1]}
        assert typed(brain.get("0").metadata) == typed(first)
        assert brain.count(where=first) == last
        assert brain.get(str(last)).metadata["c"] == "none yet"


def test_the_flights_load_as_pyarrow_reads_them(tmp_path):
    with zipfile.ZipFile(flights.data_file("flights.csv.zip")) as archive:
        lines = archive.read("flights.csv").splitlines(keepends=True)
    file = tmp_path / "flights.csv"
    file.write_bytes(b"".join(lines[::10]))
    options = pa.csv.ConvertOptions(null_values=["NA"], strings_can_be_null=True)
    expected = pa.csv.read_csv(file, convert_options=options)
    with bl.open("memory://") as brain:
        brain.load(file, type="flight")
        loaded = brain.find().to_arrow().select(expected.column_names)
    order = [(name, "ascending") for name in ("time_hour", "carrier", "flight", "origin")]
    at = expected.schema.get_field_index("time_hour")
    schema = expected.schema.set(at, pa.field("time_hour", pa.timestamp("us", "UTC")))
    assert loaded.sort_by(order).equals(expected.cast(schema).sort_by(order))


def test_the_weather_has_its_known_history(brain):
    brain.load(flights.data_file("weather.csv"), id="origin", time="time_hour", type="airport")
    assert brain.generation() == 8_714
    assert sum(len(brain.history(airport)) for airport in found(brain)) == 26_115
