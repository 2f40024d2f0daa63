import numpy as np
import pandas as pd
import pytest

from fls_gpu.dates import parse_times
from fls_gpu.errors import SourceError
from fls_gpu.spreadsheets import write_csv
from fls_gpu.tables import read_table

CLEAN = "label,area,pixel_count\nNA,1.5,1200\n007,0.25,3\nNone,1234.5,4\n"


def read(tmp_path, text, **options):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_table(tmp_path / "t.csv", **options)


@pytest.mark.parametrize("required", [(), ("label",)])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("NA", ",[m²],px\nNA") + "Total,1236.25,1207\n",
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Harbour survey, day 2\n\n" + CLEAN + ",,\n\n",
        "Survey;;;\n;;;\n Label ;AREA;Pixel Count;\nNA;1,5;1.200;\n;;;\n007;0,25;3;\n"
        "None;1.234,5;4;\n",
        'label, area, pixel_count\nNA, 1.5, "1,200"\n007, .25, 3\nNone, "1,234.5", 4',
        CLEAN.replace("007", "label,area,pixel_count\n007"),
    ],
)
def test_a_spreadsheets_table_reads_as_the_clean_one(tmp_path, text, required):
    assert read(tmp_path, text, required=required).to_dict("list") == {
        "label": ["NA", "007", "None"],
        "area": [1.5, 0.25, 1234.5],
        "pixel_count": [1200, 3, 4],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("name,area\na,1\n", "no column label"),
        ("label,Label\na,b\n", "two columns called label"),
        ("label,area\na,1\n\nb,big\n", "line 4: area 'big' is not a number"),
        ("label,area\na,1\nb,1,5\n", "line 3: 3 cells"),
        ("label;area\na;1,234\n", "line 2: area '1,234' may have"),
        ("label;area\na;1,5\nb;2.5\n", "mixes decimal marks"),
        ('area,label\n1,"a\n2,b\n', "line 2: a quote"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(SourceError, match=message):
        read(tmp_path, text, required=["label"])


def test_parquet_keeps_class_names_as_text(tmp_path):
    pd.DataFrame({"Label": [7, 8], "area": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", ["label"])
    assert table.to_dict("list") == {"label": ["7", "8"], "area": [1.0, 2.0]}


def test_written_text_is_no_formula_and_comes_back(tmp_path):
    names = ["=1+1", "-x", "@a", "'=b", "'c", " d", "e ", 'f,"g"\nh', "NA", "007", "é", None]
    table = pd.DataFrame({"label": names, "area": np.arange(12) / -7, "frame": np.arange(12)})
    table["time"] = np.datetime64("2024-03-15T01:02:03.123456789") + np.arange(12)
    assert write_csv([table[:5], table[5:]], tmp_path / "t.csv") == 12
    assert (tmp_path / "t.csv").read_text("utf-8").splitlines()[1].startswith('"\'=1+1"')
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), table, check_exact=True)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def frames():
        yield pd.DataFrame({"a": [1]})
        raise RuntimeError

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(RuntimeError):
        write_csv(frames(), tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-15T14:30:05.5Z",
        "2024-03-15 16:30:05,5+02:00",
        "2024-03-15 16:30:05.5 UTC+02:00",
        "2024/03/15 14:30:05.5",
        "15/03/2024 14:30:05.5",
        "3/15/24 2:30:05.5 PM",
        "15.03.2024 14:30:05.5",
        "15-Mar-2024 14:30:05.5",
        "March 15, 2024 14:30:05.5",
        1710513005.5,
        1710513005500,
        1710513005500000000,
    ],
)
def test_times_in_other_spellings(value):
    assert parse_times([value])[0] == np.datetime64("2024-03-15T14:30:05.5")


@pytest.mark.parametrize(
    ("value", "message"),
    [("03/04/2024 10:00", "day or the month"), ("14:30:05", "not a date"), (12.5, "not a date")],
)
def test_times_that_would_need_a_guess_are_refused(value, message):
    with pytest.raises(SourceError, match=message):
        parse_times([value])
