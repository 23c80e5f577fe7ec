import pytest
import yaml

from damagemap import InputError, Settings, load_settings
from damagemap.core.settings import PRESETS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_as_editors_save_it(encoding, tmp_path):
    path = tmp_path / "c.yaml"
    path.write_bytes("# été\r\nextends: full\r\nLearner:\tnSU \r\nseed: 010\r\n".encode(encoding))
    settings = load_settings(path, steps=20, prior=None)
    assert (settings.learner, settings.seed, settings.steps, settings.fine_tune_steps) == (
        "nsu",
        10,
        20,
        200,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lerner: nsu", "lerner is not a known key"),
        ("prior: 30", "prior cannot be '30'"),
        ("seed: 1\nseed: 2", "given twice"),
        ("seed: [1", "not valid YAML"),
        ("just words", "not a list of settings"),
    ],
)
def test_a_bad_config_names_the_cause(text, cause, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"c\.yaml: .*{cause}"):
        load_settings(tmp_path / "c.yaml")


def test_the_default_preset_lists_every_default():
    listed = yaml.safe_load((PRESETS / "default.yaml").read_text(encoding="utf-8"))
    assert listed == Settings().model_dump()
