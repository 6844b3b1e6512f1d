import json

import pytest

TABLE = "m,n,k,note\n64,64,64,größe\n"


@pytest.mark.parametrize(
    ("encoding", "flag"),
    [("utf-16", ""), ("utf-8-sig", ""), ("utf-16-le", "utf-16le"), ("cp1252", "cp1252")],
)
def test_a_mark_or_the_flag_names_the_encoding(ask, tmp_path, encoding, flag):
    # Long enough to be read in several chunks.
    (tmp_path / "shapes.csv").write_text(TABLE + "8,8,8,größe\n" * 9000, encoding=encoding)
    rows = ask(f"predict --input shapes.csv --device t4 {flag and '--encoding'} {flag}")
    assert [row["note"] for row in rows] == ["größe"] * 9001


def test_the_message_names_the_flag(gemmcast, tmp_path):
    (tmp_path / "shapes.csv").write_text(TABLE, encoding="utf-16-le")
    line = "predict --input shapes.csv --device t4"
    assert "--encoding" in gemmcast(line, status=2).stderr
    assert "unknown encoding" in gemmcast(f"{line} --encoding runes", status=2).stderr


def test_a_table_is_padded_by_letters(gemmcast, tmp_path):
    (tmp_path / "shapes.csv").write_text(TABLE + "8,8,8,plain\n", encoding="utf-8")
    lines = gemmcast("predict --input shapes.csv --device t4 --format table").stdout.splitlines()
    assert lines[1].index("größe") == lines[2].index("plain")
    assert lines[1].index("specification") == lines[2].index("specification")


def test_nan_is_null_only_outside_strings(ask, tmp_path):
    device = {"device": "mine", "base": "t4", "notes": "it: NaN", "idle_w": float("nan")}
    (tmp_path / "mine.json").write_text(json.dumps(device))
    assert ask("devices mine.json")[0]["notes"] == "it: NaN"
