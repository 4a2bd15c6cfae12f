"""Subjobs, which move tables between the store, SQL databases, OData services and folders.

`jobs/replicate.py` plans a subjob as a series of blocks, and `tasks` moves each one from a source to a target. `ports`
says what sources and targets must offer, and `connectors/` implements that. A target commits each block together with
the subjob's checkpoint, so no row is lost or sent twice.
"""
