"""Tells a type of document line that an app has added from a word for "Item" that Replen does not know.

Lines of the first kind are left out. To leave out those of the second would order their goods again.
"""

from collections.abc import Mapping
from difflib import get_close_matches

import pyarrow as pa

from replen_actors.ingest.conventions import Convention
from replen_actors.tables.inputs import Column, simplify

OTHER_TYPE = "Other"
_KNOWN_OTHERS = {simplify(each) for each in ("Comment", "Service Object", "Service Commitment", "Subscription")}
_WORDS_FOR_ITEM = "item artikel article articolo artículo artikl producto produto product vare vara nimike".split()  # noqa: SIM905


def is_other_type(
    text: str, column: Column, spellings: Mapping[str, str], batch: pa.Array, convention: Convention
) -> bool:
    """Whether `text`, which is none of the column's `spellings`, is surely a type of line that is no item."""
    if "Item" not in column.options.values():
        return False
    word = simplify(text)
    if word in _KNOWN_OTHERS or (text.isdecimal() and not text.startswith("0")):
        return True
    if not text[0].isalpha() or get_close_matches(word, _WORDS_FOR_ITEM, cutoff=0.7):
        return False

    def has_item(values: pa.Array) -> bool:
        return any(spellings.get(simplify(str(each))) == "Item" for each in values.drop_null().to_pylist())

    # If the column has its word for an item, then this one means something else.
    return has_item(batch) or has_item(convention.all_values())
