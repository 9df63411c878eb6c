import gzip
import io
import re
import sys

import numpy as np
import pandas as pd
import pytest

from hebbkit.io import Layout, _text_cells, open_table, read_table

CLEAN = "kind,length,mass\nred,1.5,3750\nblue,-2.25,980\nred,NA,4100\nblue,4.5,1200\n"
SEMI = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = {
    "kind": ["red", "blue", "red", "blue"],
    "length": [1.5, -2.25, None, 4.5],
    "mass": [3750, 980, 4100, 1200],
}


def columns(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


SAME = {
    "clean": CLEAN,
    "decimal commas": SEMI,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   ").replace("red", " red"),
    "aligned with decimal commas": SEMI.replace(";", "  "),
    "doubled tabs": CLEAN.replace(",", "\t").replace("\t980", "\t\t980"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("980\n", "980\n\n,,\n") + " \n",
    "title": "Birds, by mass\n\n" + SEMI,
    "padded title": "Birds,,\n,,\n" + CLEAN,
    "comment": "# a, b, c, d\n" + CLEAN,
    "sep line": "sep=;\n" + SEMI,
    "question mark": CLEAN.replace("NA", "?"),
    "dash": CLEAN.replace("NA", "-"),
    "empty": CLEAN.replace("NA", ""),
    "padded": CLEAN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "margins": "".join(f",{line},\n" for line in CLEAN.split()),
    "rows end with a separator": CLEAN.replace("0\n", "0,\n"),
    "thousands": re.sub(r"(\d)(\d{3})\n", r'"\1,\2"\n', CLEAN),
    "spaced thousands": re.sub(r"(\d)(\d{3})\n", "\\1\u00a0\\2\n", SEMI),
    "currency": re.sub(r"(\d+)\n", r"$\1\n", CLEAN),
    "units": CLEAN.replace("0\n", "0 g\n"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_equals_the_clean_one(save, name):
    table = open_table(save(SAME[name]))
    assert columns(table.read()) == EXPECTED
    assert columns(pd.concat(chunk.frame for chunk in table.chunks(3))) == EXPECTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n3,5\n", {"x1": [1, 3], "x2": [2, 5]}),
        ("1 2 3\n", {"x1": [1], "x2": [2], "x3": [3]}),
        ("a,1\nb,2\n", {"x1": ["a", "b"], "x2": [1, 2]}),
        ("a,b\nx,1\n", {"a": ["x"], "b": [1]}),
        ("v\n1\n2\n", {"v": [1, 2]}),
        ("1.5\n2.5\n", {"x1": [1.5, 2.5]}),
        ("L,1,2\nA,5,1\nB,1,7\nA,2,2\nA,0,0\n", {"L": list("ABAA"), "1": [5, 1, 2, 0]}),
        ("p,q\ny,n\ny,n\nn,n\ny,y\n", {"p": list("yyny")}),
        ("y,n\ny,y\nn,n\n", {"x1": list("yyn")}),
        (",v\na,1\nb,2\n", {"unnamed1": ["a", "b"]}),
        ("zip,v\n02134,1\n90210,2\n", {"zip": ["02134", "90210"]}),
        ("id,v\n12345678901234567,1\n2,2\n", {"id": [12345678901234567, 2]}),
        ("id,v\n12345678901234567,1\n,2\n", {"id": ["12345678901234567", None]}),
        ('t,v\n"a,\n""b""",1\n5" disk,2\n', {"t": ['a,\n"b"', '5" disk']}),
        ("t,v\na;b,1\nc;d,2\n", {"t": ["a;b", "c;d"]}),
        ("t,v\nNone,1\n-,2\n", {"t": ["None", "-"]}),
        ("t,v\n0x10,1\n0x11,2\n", {"t": ["0x10", "0x11"]}),
        ("a;b\n1.234,5;1\n1.011;2\n", {"a": [1234.5, 1011]}),
        ("a;b\n1.011;0.5\n1.002;2\n", {"a": [1.011, 1.002]}),
        ("d,v\n" + "2,1\n3,1\n5more,1\n" * 3, {"d": ["2", "3", "5more"] * 3}),
        ('1.5  2\t"a b"\n2.5  3\t"c d e"\n', {"x2": [2, 3], "x3": ["a b", "c d e"]}),
    ],
)
def test_headers_and_kinds(save, text, expected):
    assert columns(read_table(save(text))[list(expected)]) == expected


AMBIGUOUS = "a;b\n1.011;5\n2.500;7\n"


@pytest.mark.parametrize(
    ("content", "message", "flags", "expected"),
    [
        (AMBIGUOUS, "line 2: '1.011'.*--decimal", {"decimal": "."}, {"a": [1.011, 2.5]}),
        (AMBIGUOUS, "line 2: '1.011'.*--decimal", {"decimal": ","}, {"a": [1011, 2500]}),
        ("a;b\n0,5;1.011\n1,5;7\n", "line 2.*--decimal", {"decimal": ","}, {"b": [1011, 7]}),
        ("a\tb\n1,011\t5\n2\t7\n", "line 2.*--decimal", {"decimal": "."}, {"a": [1011, 2]}),
        ("n,c\nAl,Rome\nBo,Oslo\n", "line 1.*--header", {"header": True}, {"n": ["Al", "Bo"]}),
        ("n,c\nAl,Rome\n", "line 1.*--no-header", {"header": False}, {"x1": ["n", "Al"]}),
        ("2019,2020\n5,9\n7,4\n", "line 1.*--header", {"header": True}, {"2019": [5, 7]}),
        ("400,410,425\n.5,.1,.2\n.7,.4,.3\n", "line 1", {"header": True}, {"400": [0.5, 0.7]}),
        ("Birds\n1,2\n3,5\n", "line 1.*--skip 1", {"skip": 1}, {"x1": [1, 3]}),
        ("v\n1,5\n2,5\n", "line 1.*--sep ';'", {"sep": ";"}, {"v": [1.5, 2.5]}),
        ("a,b\né,1\n".encode("cp1252"), "line 2.*--encoding", {"encoding": "cp1252"}, {"a": ["é"]}),
        ("a,b\né,1\n".encode("utf-16"), "line 1.*--encoding", {"encoding": "utf-16"}, {"a": ["é"]}),
    ],
)
def test_the_flag_that_a_message_names_settles_it(save, content, message, flags, expected):
    path = save(content)
    with pytest.raises(ValueError, match=message):
        read_table(path)
    assert columns(read_table(path, **flags)[list(expected)]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "Total,3.75,10030\n", "line 6.*totals row"),
        (CLEAN + ",3.75,10030\n", "line 6.*totals row"),
        (CLEAN + "Source: a survey,,\n", "line 6.*note below"),
        (CLEAN + CLEAN, "line 6 repeats the header"),
        (CLEAN.replace(",980", ""), "line 3 has 2 cells"),
        (CLEAN.replace("980", "980,1"), "line 3 has 4 cells"),
        ('t,v\n"a\nb",1\n\nc,2\nd,oops\ne,3\n', "line 6: 'oops'.*column 'v'"),
        ('v,t\n1,a\n2,"b\n3,c\n', "line 3 opens a quotation mark"),
        ("a;b\n1,5;1\n2.5;2\n3,5;3\n", "line 3.*--decimal"),
        ("a,b\n5%,1\n0.5,2\n7%,3\n", "line 3.*one unit"),
        ("a,b,a\n1,2,3\n", "line 1: columns 1 and 3 are both called 'a'"),
        ("a,b\n1,2,3\n4,5,7\n", "line 1"),
        ("1.5  2\tford\n2.5  3\tamc hornet\n", "line 2.*--sep"),
        ("a,b\n-,-\n1,2\n", "line 2 holds only dashes"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        ('[{"a": 1}]', "JSON"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged"),
    ],
)
def test_a_fault_is_named_with_its_line(save, content, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read_table(save(content))


def test_a_column_may_not_change_kind_deep_in_the_file(save, monkeypatch):
    monkeypatch.setattr(_text_cells, "_BLOCK_CHARACTERS", 2000)
    numbers = "".join(f"{n},1\n" for n in range(1500))
    table = open_table(save("a,b\n" + numbers + "".join(f"w{n},1\n" for n in range(900))))
    for read in (table.read, lambda: list(table.chunks(100))):
        with pytest.raises(ValueError, match="line 1502: 'w0'"):
            read()
    assert sum(map(len, table.chunks(100, text_columns=[" A"]))) == 2400

    table = open_table(save("a,b\n" + numbers + "007,1\n"))
    with pytest.raises(ValueError, match=r"line 1502.*'007'"):
        list(table.chunks(100))
    assert list(table.chunks(100, number_columns=["a"]))[-1].frame["a"].iloc[-1] == 7


def test_blocks_may_end_anywhere(save, monkeypatch):
    path = save("t,v\n" + 'x,1\n"a\n\nb",2.5\n\n7,3\n' * 20)
    expected = {"t": ["x", "a\n\nb", "7"] * 20, "v": [1, 2.5, 3] * 20}
    for size in (1, 7, 16, 50):
        monkeypatch.setattr(_text_cells, "_BLOCK_CHARACTERS", size)
        assert columns(pd.concat(c.frame for c in open_table(path).chunks(4))) == expected


def test_floats_are_read_exactly(save):
    values = np.random.default_rng(0).normal(size=(50, 3)) * [1e-20, 1, 1e20]
    text = "".join(",".join(map(repr, row)) + "\n" for row in values.tolist())
    np.testing.assert_array_equal(read_table(save(text)), values)


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SEMI.encode())))
    table = open_table("-")
    assert columns(table.read()) == columns(table.read()) == EXPECTED
    assert table.notes == ["Cells are separated by semicolons.", "Numbers have decimal commas."]


def test_limits(save):
    with pytest.raises(ValueError, match="limit is 100,000"):
        read_table(save("1," * 200_000))
    with pytest.raises(ValueError, match="line 1 is longer than the limit"):
        read_table(save(gzip.compress(b"1" * 2**25, 1)))


def test_an_address_is_only_a_file_name(save):
    with pytest.raises(FileNotFoundError, match="not fetched"):
        read_table(save(CLEAN).as_uri())


@pytest.mark.parametrize(
    "flag", [{"sep": "ab"}, {"decimal": ";"}, {"skip": -1}, {"header": 0}, {"encoding": "hex"}]
)
def test_a_bad_flag_is_named(flag):
    with pytest.raises(ValueError, match=next(iter(flag))):
        Layout(**flag)
