"""What a regular expression may cost. Neither engine backtracks, but each may visit every state at each character."""

import math
import re

MOST_WORK = 200_000_000
"""States times characters: a few seconds at the very worst, and usually milliseconds."""

_REPEAT = re.compile(r"(\))?\{([0-9]{1,9}),?([0-9]{0,9})\}")


def states_in(pattern: str) -> int:
    """An estimate, in which `x{900}` counts 900 times and a repeated group multiplies the whole."""
    repeats = [(bool(group), int(most or least) or 1) for group, least, most in _REPEAT.findall(pattern)]
    plain = 1 + len(pattern) // 4 + sum(count for of_group, count in repeats if not of_group)
    return plain * math.prod(count for of_group, count in repeats if of_group)
