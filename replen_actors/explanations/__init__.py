"""Explains why a SKU has the figures and the proposal that it has.

`explanation` builds the records that `records` declares, `wording` puts them into words, and `text` lays those out.
The last three need only the standard library, so that `replen explain` starts quickly.
"""
