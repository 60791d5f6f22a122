import pytest
from pydantic import BaseModel

from proctor.core.errors import InputError
from proctor.core.secrets import expand_variables, is_secret, with_quoted_password, without_secrets
from proctor.runs.io.yaml_json import parse_yaml, read_document
from proctor.runs.recipes import read_recipe, validate


def test_yaml_values_stay_as_typed():
    text = "[02134, NO, '7', 12:30, 2027-01-05, 1.10, 3e-4, 5, true]"
    assert parse_yaml(text, "s") == ["02134", "NO", "7", "12:30", "2027-01-05", 1.1, 3e-4, 5, True]
    assert parse_yaml(text, "s", as_typed=True)[5:] == ["1.10", "3e-4", 5, True]


def test_a_recipe_may_switch_things_off_in_words(tmp_path):
    (tmp_path / "r.yaml").write_text("monitor: off\nshuffle: yes\ncountry: NO\nword: 'no'\n")
    assert read_recipe(tmp_path / "r.yaml") == {
        "monitor": False,
        "shuffle": True,
        "country": "NO",
        "word": "no",
    }


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_json_and_yaml_are_read_in_windows_encodings(tmp_path, encoding):
    for name in ("a.json", "a.yaml"):
        (tmp_path / name).write_bytes('{"unit": "°C"}'.encode(encoding))
        assert read_document(tmp_path / name) == {"unit": "°C"}


@pytest.mark.parametrize("text", ["a: *hunter2", "a: !hunter2 x", "a: hunter2\na: hunter2"])
def test_a_yaml_error_quotes_no_value(text):
    with pytest.raises(InputError, match="not valid YAML") as caught:
        parse_yaml(text, "s")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "data", [{"places": {"a": {"key": "hunter2"}}}, {"places": "a --key hunter2"}, {"api_key": "hunter2"}]
)
def test_a_rejected_setting_quotes_no_secret(data):
    class Config(BaseModel):
        places: list[str] = []
        api_key: int = 0

    with pytest.raises(InputError, match="should be") as caught:
        validate(Config, data, "s")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("postgresql://me:p@ss/w?rd@db:5432/shop?sslmode=require", "postgresql://db:5432/shop"),
        ("postgresql://db/shop?password=p@ss", "postgresql://..."),
        ("host=db port=5 user=me password='p ss' dbname=shop", "host=db port=5"),
        ("me:pass@db/shop", "db/shop"),
    ],
)
def test_an_address_is_shown_without_its_password(address, shown):
    assert without_secrets(address) == shown


def test_an_at_sign_in_a_password_is_quoted_once():
    for password in ("p@ss", "p%40ss"):
        assert with_quoted_password(f"postgresql://me:{password}@db/x") == "postgresql://me:p%40ss@db/x"


def test_secrets_are_known_by_name_or_form():
    assert all(is_secret(name, "x") for name in ("api_key", "apiKey", "db.password", "HF_TOKEN", "token"))
    assert is_secret("judge", "https://me:pass@judge/v1")
    assert not any(is_secret(name, "x") for name in ("sort_key", "eos_token", "key_env", "author"))


def test_an_unset_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("PLACE", "here")
    monkeypatch.delenv("NOWHERE", raising=False)
    assert expand_variables("a/${PLACE}", "s") == "a/here"
    with pytest.raises(InputError, match="NOWHERE is not set"):
        expand_variables("${NOWHERE}", "s")
