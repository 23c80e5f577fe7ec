from contextlib import nullcontext
from pathlib import Path

import pytest

from tiles import atomic
from tiles.errors import InputError


@pytest.mark.parametrize(
    ("winerror", "refusals", "text"), [(5, 3, "new"), (5, 99, "old"), (None, 1, "old")]
)
def test_a_rename_waits_for_a_virus_scanner(winerror, refusals, text, tmp_path, monkeypatch):
    (file := tmp_path / "a.txt").write_text("old")
    replace, pauses, left = Path.replace, [], iter(range(refusals))
    error = PermissionError(13, "Access is denied")
    error.winerror = winerror

    def held(source, target):
        for _ in left:
            raise error
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(atomic.time, "sleep", pauses.append)
    with pytest.raises(InputError, match="denied") if text == "old" else nullcontext():
        atomic.write_text(file, "new")
    assert (file.read_text(), bool(pauses)) == (text, bool(winerror))
