"""A simulated chain in which each night's proposals are ordered, delivered and sold.

`chain` makes up the stores, the items and their demand. `erp` moves the goods, and `tables` exports its books.
`loop` runs the nights and keeps a record, which `measures` judges. Nothing here knows how Replen works out an order.
"""
