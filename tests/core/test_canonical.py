import hashlib

import pytest

from core import jsontext
from core.canonical import canonical_bytes, fingerprint


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_rfc_8785_vectors(shared_data, name):
    given = jsontext.loads((shared_data / "jcs" / "input" / f"{name}.json").read_bytes())

    assert canonical_bytes(given) == (shared_data / "jcs" / "output" / f"{name}.json").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "form"),
    [
        ({"b": 1.0, "a": 2**53 - 1}, '{"arguments":{"a":9007199254740991,"b":1},"destination":null,"tool":"t"}'),
        (
            {"z": 2**53, "a/b": [-(2**53)]},
            '{"arguments":{"a/b":["-9007199254740992"],"z":"9007199254740992"},"destination":null,'
            '"integers":["/arguments/a~1b/0","/arguments/z"],"tool":"t"}',
        ),
    ],
)
def test_the_fingerprint_recipe(arguments, form):
    assert fingerprint("t", arguments, None) == "sha256:" + hashlib.sha256(form.encode()).hexdigest()
