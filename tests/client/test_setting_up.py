from datetime import timedelta

import pytest

from secondkey_client import Secondkey, SecondkeyError
from secondkey_client._durations import seconds


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("SECONDKEY_URL", " https://example.test/tools/api/v1/\r\n")
    monkeypatch.setenv("SECONDKEY_TOKEN", "token\n")
    return Secondkey()


def test_a_pasted_address_is_tidied(offline):
    assert offline.url == "https://example.test/tools"


@pytest.mark.parametrize(
    ("name", "value"),
    [("URL", ""), ("URL", "example.test:8000"), ("URL", "http://example.test:port"), ("TOKEN", ""), ("TOKEN", "“t”")],
)
def test_a_bad_setting_is_named(offline, monkeypatch, name, value):
    monkeypatch.setenv(f"SECONDKEY_{name}", value)
    with pytest.raises(SecondkeyError, match=f"SECONDKEY_{name}"):
        Secondkey()


def generator():
    yield


@pytest.mark.parametrize(
    ("options", "function", "words"),
    [
        ({"destinaton": "x"}, print, "Did you mean 'destination'"),
        ({"before": {}}, print, "must be a function"),
        ({"timeout": "soon"}, print, "not a duration"),
        ({"ignore": ["db"]}, lambda order: None, "does not take"),
        ({}, generator, "generator"),
    ],
)
def test_a_wrong_gate_fails_when_it_is_defined(offline, options, function, words):
    with pytest.raises((TypeError, ValueError), match=words):
        offline.gate(**options)(function)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (0, 0),
        ("0.5", 0.5),
        ("90s", 90),
        ("1h30m", 5400),
        (" 4 Hours ", 14400),
        ("2d", 172800),
        (timedelta(minutes=1), 60),
    ],
)
def test_durations(written, expected):
    assert seconds(written) == expected


@pytest.mark.parametrize("written", ["", "-1", "5ms", "1,5h", -1, float("nan")])
def test_what_is_no_duration(written):
    with pytest.raises(ValueError, match="duration"):
        seconds(written)
