import pytest

from damagemap.core import text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8", "utf-8-sig"])
def test_no_character_is_cut_where_a_chunk_ends(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_LETTERS", 7)
    lines = "name,Ċ上\U0001f3e0\n" * 40  # in UTF-16, two of these hold the byte of a line feed
    (tmp_path / "a.csv").write_text(lines, encoding=encoding, newline="")
    assert text.read_text(tmp_path / "a.csv") == lines


def test_a_stray_byte_spoils_no_other_letter(tmp_path):
    (tmp_path / "a.csv").write_bytes("détruit,上\n".encode() + b"caf\xe9\n")
    assert text.read_text(tmp_path / "a.csv") == "détruit,上\ncafé\n"
    assert text.is_legacy_text(tmp_path / "a.csv")
