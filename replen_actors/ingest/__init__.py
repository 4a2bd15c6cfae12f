"""Reads files and frames into clean Arrow tables, and checks them.

`files` and `frames` find the input, `formats` read it as raw batches, and `cleaning` turns those into rows of the
schema that `tables.inputs` declares, using `names` for headers and `values` for cells. `checks` then compare rows.
"""
