"""Callers' text, made safe for a channel and for the bills that will quote it."""

import unicodedata

# Commas, quotes and backticks break bills; Alipay also advises against / = and &.
_FULL_WIDTH = {ord(character): ord(character) + 0xFEE0 for character in ',"`\\/=&'}
_VARIATION_SELECTORS = dict.fromkeys(range(0xFE00, 0xFE10))
_REPLACEMENTS = _FULL_WIDTH | _VARIATION_SELECTORS


def safe_text(text: str, *, max_bytes: int, max_characters: int | None = None) -> str:
    """One printable line without 4-byte characters such as emoji. It may come out empty."""
    line = " ".join(unicodedata.normalize("NFC", text).translate(_REPLACEMENTS).split())
    if not (line.isprintable() and max(line, default="") <= "\uffff"):
        line = " ".join("".join(c for c in line if c.isprintable() and c <= "\uffff").split())
    return line[:max_characters].encode()[:max_bytes].decode(errors="ignore").rstrip()
