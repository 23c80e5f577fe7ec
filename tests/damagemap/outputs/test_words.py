import re
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_file

from damagemap import outputs
from damagemap.core.columns import AREA_COLUMNS, BUILDING_COLUMNS
from damagemap.core.notices import KINDS, Audience
from damagemap.core.settings import LANGUAGES
from damagemap.core.status import ANSWER_MEANINGS
from damagemap.core.words import Words, translations
from damagemap.inputs.vectors.findings import FINDINGS
from damagemap.outputs.captions import NUMBER_FORMAT


def english_texts():
    folder = Path(outputs.__file__).parent
    files = [("python", file) for file in sorted(folder.rglob("*.py"))]
    files += [("jinja2.ext:babel_extract", file) for file in sorted(folder.glob("templates/*.*ml"))]
    found = (
        each for method, file in files for each in extract_from_file(method, file, {"_": None})
    )
    public = (kind.statement for kind in KINDS.values() if kind.audience is Audience.PUBLIC)
    texts = [*(each[1] for each in found), *(NUMBER_FORMAT.sub("", text) for text in public)]
    texts += [label for label, *_ in FINDINGS.values()]
    texts += [*ANSWER_MEANINGS.values(), *BUILDING_COLUMNS.values(), *AREA_COLUMNS.values()]
    return list(dict.fromkeys(text for text in texts if text))


@pytest.mark.parametrize("lang", LANGUAGES[1:])
def test_every_text_is_translated_with_the_same_values(lang):
    assert set(translations(lang)) == set(english_texts())
    for english, translated in translations(lang).items():
        assert translated
        assert sorted(re.findall(r"{\w+}", translated)) == sorted(re.findall(r"{\w+}", english))


def test_numbers_and_days_are_written_as_each_language_does():
    written = [
        (_.number(12345.6), _.percent(0.25), _.day("2017-10-11"))
        for _ in map(Words, ("en", "fr", "es"))
    ]
    assert written == [
        ("12,345.6", "25%", "2017-10-11"),
        ("12\u202f345,6", "25\xa0%", "11 oct. 2017"),
        ("12.345,6", "25\xa0%", "11 oct 2017"),
    ]


def test_a_small_share_never_reads_as_none():
    assert [Words().percent(share) for share in (0, 0.001, 0.999, 1)] == [
        "0%",
        "<1%",
        ">99%",
        "100%",
    ]
