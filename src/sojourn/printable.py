"""Text for people. Labels and names come from files, and must not steer the terminal that shows them."""

import re

# Control characters but for tab and newline, those that reverse the direction of text, and undecodable bytes.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""With each control character spelt out as Python does, such as \x1b."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
