"""Checks on input that a single value cannot show, such as repeated rows or a stale ledger."""
