from pathlib import Path

import pytest

from otgm.data.user_csv import name_key, parse_numbers, read_rows, read_table
from otgm.errors import OtgmError


def saved(tmp_path, content):
    (path := tmp_path / "mine.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        "name,x_min\nNA,1.5\né,2",
        "name,x_min\n-,px\nNA,1.5\né,2",
        "\ufeffname;x_min\r\nNA;1,5\r\né;2\r\n;\r\n",
        "name\tx_min\rNA\t1.5\ré\t2\r",
        'X Min , note, NAME\n"1,5", "two\nlines", NA\n 2 ,,é\n',
        "sep=;\nMy birds, 2024;\n\nname;x-min;\nNA;1.5;\n\nname;x-min;\né;2;\n",
    ],
)
def test_tables_read_alike_however_they_were_saved(tmp_path, text):
    table = read_table(path := saved(tmp_path, text), ["name"], ["x_min", "y_min"])
    assert list(table) == ["name", "x_min"] and list(table["name"]) == ["NA", "é"]
    assert parse_numbers(table["x_min"].items(), path, "x_min").tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows below"),
        ("Title\na,c\n1,2", "line 2: the header has no column b"),
        ("a,b,A\n1,2,3", "'a' appears twice"),
        ("a,b\n\n1,2,5", "line 3: there are 3 values for 2 columns"),
        ('a,b,note\n1,2,"open\n3,4,\n', "line 2: a quotation mark"),
        ("a,b\n1,2".encode("utf-16"), "as 'CSV UTF-8'"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(OtgmError, match=f"mine.csv.*{message}"):
        read_table(saved(tmp_path, content), ["a", "b"])


def test_rows_without_a_header_keep_their_line_numbers(tmp_path):
    rows = read_rows(saved(tmp_path, "Sizes, in cm\n1,5;2,5\n\n3;4,5\n"))
    assert rows == [(1, ["Sizes, in cm"]), (2, ["1,5", "2,5"]), (4, ["3", "4,5"])]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1.234", "−2", "1e3"], [1.234, -2, 1000]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234.5", "2.5"], [1234.5, 2.5]),
        (["1\xa0234,5", "2 000"], [1234.5, 2000]),
        (["1.234,5", "2,5"], [1234.5, 2.5]),
    ],
)
def test_numbers(tmp_path, texts, numbers):
    assert parse_numbers(enumerate(texts), saved(tmp_path, "\n".join(texts)), "x").tolist() == numbers


@pytest.mark.parametrize(
    "texts", [["7", "1,234"], ["2,5", "1.234"], ["1", "nan"], ["1", "12 px"], ["1", "1_000"], ["1", "12 34"]]
)
def test_ambiguous_and_bad_numbers_are_named(texts):
    with pytest.raises(OtgmError, match=f"line 2: x is '{texts[1]}'"):
        parse_numbers(enumerate(texts, 1), Path("mine.csv"), "x")


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("x;y\n711;1.386\n5;900", None),
        ("x\ty\n7,5\t1.386\n5\t1.200", None),
        ('x,y\n"7,5",1.386\n5,1.200', None),
        ("x,y\n711,1.386\n5,900", [1.386, 900]),
        ("x;y\n711;1.386\n5;0.5", [1.386, 0.5]),
        ("x;y\n7.500;1.386\n5.000;1.200", [1.386, 1.2]),
        ("y\n1.386\n900", [1.386, 900]),
    ],
)
def test_a_point_that_may_group_thousands_is_refused(tmp_path, text, numbers):
    cells = read_table(path := saved(tmp_path, text), ["y"])["y"].items()
    if numbers:
        assert parse_numbers(cells, path, "y").tolist() == numbers
    else:
        with pytest.raises(OtgmError, match=r"line 2: y is '1\.386'.*thousands"):
            parse_numbers(cells, path, "y")


def test_names_are_equal_however_they_were_typed():
    assert name_key("Left\xa0 Épaule.") == name_key("left e\u0301paule") and name_key("1.0") == name_key("1")
    assert len({name_key(name) for name in ("1", "10", "1.1", "1.10", "a1.0", "a1")}) == 6
