"""Compare an earlier release's layer of buildings with today's."""


def assert_same_words(before, after):
    """All that people said is the same. Where they gave no grade, the model's may differ."""
    judged, words = before["source"] != "model", ["status", "source", "observed"]
    assert after[words][judged].equals(before[words][judged])
    was_guessed = (before["grade"] == "destroyed") & (before.get("destroyed_prob", 1) < 1)
    graded = judged & (after["grade_source"] != "model") & ~was_guessed
    assert after["grade"][graded].equals(before["grade"][graded])
