"""A simulated grocery chain with years of history, for judging the forecast by what happens on the shelves.

A `market` is all that does not depend on the orders: the SKUs, their supply and what customers want. `chain` makes up
a whole grocer, `network` one with a hub, vendors' terms and goods that expire, and `plain` simpler markets. `books`
moves the goods, `lots` keeps their dates, and `tables` exports them.
A buyer from `buyers` orders each night of the `loop`, which keeps a record for `measures`.

Nothing here knows how Replen works out an order. It is all NumPy, so a night costs little beyond `calculate`.
"""
