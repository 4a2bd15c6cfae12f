"""The back-test: past nights are replayed on the real ledger, with a simulated stock for each way of ordering.

`plan` says which tasks there are, `replay` is the task for one range of items, and `report` turns its totals into the
figures that users see.
"""
