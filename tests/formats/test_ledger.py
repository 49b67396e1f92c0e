"""The ledger is stored by its own keys."""

import json

import pytest

from eigenline.errors import InputError
from eigenline.formats.ledger import Ledger, NightEntry, ReferenceEntry, read_ledger, write_ledger
from eigenline.formats.packing import FORMAT
from tests.support import ROOT

FIRST = ROOT / "tests" / "formats" / "1" / "datasets" / "plant" / "ledger.json"


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_a_ledger_of_format_1_is_written_again_under_the_same_keys(tmp_path):
    write_ledger(read_ledger(FIRST), path := tmp_path / "ledger.json")
    first = json.loads(FIRST.read_text()) | {"format": FORMAT}
    del first["registered"]
    assert holds(json.loads(path.read_text()), first)
    assert read_ledger(path) == read_ledger(FIRST)


@pytest.mark.parametrize("record", [Ledger, NightEntry, ReferenceEntry])
def test_no_key_depends_on_a_fields_name(record):
    assert [name for name, field in record.model_fields.items() if not field.alias] == []


@pytest.mark.parametrize("text", ["", '{"format": 1, "created": 1, "nights": [{}]}'])
def test_a_damaged_ledger_is_named_with_the_remedy(save, text):
    with pytest.raises(InputError, match=r"ledger.json is damaged .* Restore it"):
        read_ledger(save(text, "ledger.json"))
