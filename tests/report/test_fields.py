import pytest

from eigenline.report.sentences.fields import in_fields


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("Pass --decimal point or --decimal comma.", "Set “Decimal” to point or “Decimal” to comma."),
        ("Pass --sheet with one, or raise --max-missing.", "Set “Sheet” to one, or raise “Max Missing”."),
        ("It has no column '--target' (--id).", "It has no column '--target' (“Id column”)."),
        ("/in/--time.csv and a--k: `promote` with --night", "/in/--time.csv and a--k: `promote` with --night"),
    ],
)
def test_options_become_the_forms_fields_and_a_users_names_stay(message, wanted):
    assert in_fields(message) == wanted


def test_a_data_set_has_keys_and_no_form():
    assert in_fields("Mend it, or pass --short-rows drop.", toml=True) == "Mend it, or set “short_rows” to drop."


def test_settings_that_a_form_lets_through_are_refused_in_its_words(flows):
    state = flows.run("table.csv", {"lags": 2}, return_state=True)
    assert (state.name, state.message) == ("Rejected", "“Lags” needs “Time”, the column that orders the rows.")
