"""The one spelling of a code, whether it comes from a file, a database, a setting, a filter or a search box.

Arrow is imported on use, so that checking a command line stays quick.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

_INVISIBLE = r"[\x00\x{ad}\x{200b}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2060}\x{2066}-\x{2069}\x{feff}]"
"""Matches NUL, the soft hyphen, spaces of no width, and marks of writing direction."""
_OTHER_WIDTH = r"[\x{a0}\x{202f}\x{3000}\x{ff01}-\x{ff5e}]"
_TO_ASCII = {0xA0: " ", 0x202F: " ", 0x3000: " "} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
"""Unicode's own NFKC would go further, and turn the code M² into M2, which the ERP does not know."""


def as_seen(texts: pa.Array) -> pa.Array:
    """Trimmed texts without invisible characters, and with ASCII for full-width letters and no-break spaces."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pc.any(pc.match_substring_regex(texts, f"{_INVISIBLE}|{_OTHER_WIDTH}")).as_py():
        visible = pc.replace_substring_regex(texts, _INVISIBLE, "").to_pylist()
        texts = pa.array([each and each.translate(_TO_ASCII) for each in visible], texts.type)
    return pc.utf8_trim_whitespace(texts)


def as_codes(texts: pa.Array) -> pa.Array:
    """Texts as they are seen, in upper case, and with each accented letter as one character."""
    import pyarrow.compute as pc

    texts = as_seen(texts)
    return pc.utf8_upper(texts if pc.all(pc.string_is_ascii(texts)).as_py() else pc.utf8_normalize(texts, "NFC"))


def as_code(text: str) -> str:
    """`as_codes` for one text. Python's own upper case differs from Arrow's, as for the letter ß."""
    if text.isascii() and text.isprintable():
        return text.strip().upper()
    import pyarrow as pa

    return str(as_codes(pa.array([text.encode(errors="replace").decode()]))[0].as_py())
