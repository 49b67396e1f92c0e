"""A stored record is known by keys of its own."""

import attrs
import pytest

from eigenline.formats import model, packing, stats


@pytest.mark.parametrize("layout", [model.LAYOUT, stats.LAYOUT], ids=["model", "stats"])
def test_every_field_is_stored(layout):
    for kind, keys in layout.values():
        assert set(packing.fields_of(keys).values()) == set(attrs.fields_dict(kind)), kind


def test_renaming_a_class_or_a_field_changes_no_file(tmp_path):
    before, after = attrs.make_class("Before", ["size"]), attrs.make_class("After", ["extent"])
    packing.save(before(3), tmp_path / "before", "it", {"Thing": (before, "size")})
    renamed = {"Thing": (after, "size:extent")}
    packing.save(packing.load(tmp_path / "before", "it", renamed), tmp_path / "after", "it", renamed)
    assert (tmp_path / "after" / "it.json").read_text() == (tmp_path / "before" / "it.json").read_text()
