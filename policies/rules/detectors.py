"""Finding credentials and card numbers in free text.

Whatever is found here is hidden from the reviewer, and the agent writes the text. So a detector matches only one
unbroken token of a known shape, and passes over a token that reads like words or is part of a host or file name.
"""

import re
from collections.abc import Callable
from typing import Any

_TOKENS = (
    r"(?:AKIA|ASIA)[A-Z2-7]{16}",  # AWS
    r"gh[pousr]_[A-Za-z0-9]{36,76}",  # GitHub
    r"github_pat_[A-Za-z0-9]{22}_[A-Za-z0-9]{59}",
    r"glpat-[\w-]{20,64}",  # GitLab
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{20,200}",  # Stripe
    r"whsec_[A-Za-z0-9+/]{24,88}={0,2}",  # Standard Webhooks
    r"sk-[\w-]{32,200}",  # OpenAI, Anthropic
    r"xox[abeprs]-[0-9]{6,14}-[A-Za-z0-9-]{10,100}",  # Slack
    r"AIza[\w-]{35}",  # Google
    r"npm_[A-Za-z0-9]{36}",
    r"hf_[A-Za-z0-9]{34}",  # Hugging Face
    r"SG\.[\w-]{22}\.[\w-]{43}",  # SendGrid
    r"eyJ[\w-]{8,500}\.eyJ[\w-]{8,8000}\.[\w-]{20,1400}",  # JSON Web Token
    r"(?<=[Bb]earer )[\w+/-]{20,500}={0,2}",
)
_FINDER = re.compile(
    rf"(?<![\w.@-])(?:(?P<token>{'|'.join(_TOKENS)})(?![\w-]|\.\w)"
    r"|(?<![A-Z]{2}\d\d )(?<!\d{4} )(?<!\d,)"
    r"(?P<card>[2-6]\d{3}(?P<gap>[ -]?)(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}|\d{6}(?P=gap)\d{4,5}))(?![\w-]|[.,]\d)"
    r"|(?P<login>[a-z][a-z0-9+]{1,20}://[\w.%-]{0,64}:)(?P<password>[\w.~%+=!*-]{4,128})(?=@[\w\[])"
    r"|(?P<begin>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?P<key>(?:(?:\r?\n|\\n)[A-Za-z0-9+/=]{1,76}){1,200}))",
    re.ASCII,
)
_SHORTEST = 13
_KEY_LINE = re.compile(r"(\r?\n|\\n)([A-Za-z0-9+/=]+)")
_FULL_KEY_LINE = 64
# Visa, Mastercard, Discover, JCB and UnionPay; American Express; Diners Club.
_ISSUERS = re.compile(r"(?=\d{16}$)(?:4|5[1-5]|2[2-7]|6011|6[245]|35)|(?=\d{15}$)3[47]|(?=\d{14}$)3[068]")
_LETTER_RUNS = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}(?![a-z])")
_SPEAKABLE = re.compile(r"(?:[^aeiouy]{0,4}+[aeiouy]{1,3}+(?![aeiouy]))++[^aeiouy]{0,3}", re.IGNORECASE)
_MOSTLY = 0.75

Mask = Callable[[str, str], str]
"""From a secret and its kind to what stands in its place."""


def scrub(value: Any) -> Any:
    """Any JSON value, with each secret that a detector finds replaced by `[redacted:secret]` or `[redacted:card]`."""
    if isinstance(value, str):
        return mask_secrets(value, lambda _, kind: f"[redacted:{kind}]")
    if isinstance(value, dict):
        return {scrub(key): scrub(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub(item) for item in value]
    return value


def mask_secrets(text: str, mask: Mask) -> str:
    return text if len(text) < _SHORTEST else _FINDER.sub(lambda found: _masked(found, mask), text)


def _masked(found: re.Match[str], mask: Mask) -> str:
    if found["token"]:
        readable = not found[0].startswith(("AKIA", "ASIA")) and _reads_like_words(found[0])
        return found[0] if readable else mask(found[0], "secret")
    if found["card"]:
        return mask(found[0], "card") if _is_card_number(re.sub("[ -]", "", found[0])) else found[0]
    if found["password"]:
        return found["login"] + mask(found["password"], "secret")
    return found["begin"] + _masked_key(found["key"], mask)


def _masked_key(body: str, mask: Mask) -> str:
    """Hide lines for as long as they look like key material. A short one could be a command, unless it is padded."""
    end = 0
    for line in _KEY_LINE.finditer(body):
        if _reads_like_words(line[2]) or (len(line[2]) < _FULL_KEY_LINE and not line[2].endswith("=")):
            break
        end = line.end()
    return mask(body[:end], "secret") + body[end:] if end else body


def _reads_like_words(token: str) -> bool:
    """Whether most of it, padding and separators apart, can be pronounced."""
    bare = re.sub(r"(.)\1{3,}", " ", token)
    spoken = sum(len(run) for run in _LETTER_RUNS.findall(bare) if _SPEAKABLE.fullmatch(run))
    return spoken > max(_SHORTEST // 2, _MOSTLY * sum(character.isalnum() for character in bare))


def _is_card_number(digits: str) -> bool:
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return bool(_ISSUERS.match(digits)) and sum(sum(divmod(product, 10)) for product in weighted) % 10 == 0
