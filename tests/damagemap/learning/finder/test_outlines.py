import numpy as np

from damagemap.learning.finder.outlines import load_found


def test_each_kept_find_points_at_its_own_features(tmp_path):
    def find(strength, x):
        return [strength, -strength, x, 0, x + 10, 0, x + 10, 10, x, 10]

    blocks = {"a": [find(1, 0), find(2, 50)], "empty": [], "b": [find(3, 2), find(0, 90)]}
    for name, finds in blocks.items():
        rows = np.reshape(finds, (-1, 10))
        shapes = {"corners": rows[:, 2:].reshape(-1, 2), "owners": np.arange(len(rows)).repeat(4)}
        np.savez(tmp_path / name, strength=rows[:, 0], log_odds=rows[:, 1], **shapes)
    found = load_found([tmp_path / f"{name}.npz" for name in blocks])
    assert [outline.bounds[0] for outline in found.outlines] == [2, 50, 90]
    assert found.log_odds.tolist() == [-3, -2, 0]
    stored = [(block.rows.tolist(), block.places.tolist()) for block in found.blocks]
    assert stored == [([1], [1]), ([], []), ([0, 2], [0, 1])]
