"""Replace what was sold since the last order. Average sales only tell a warehouse what to expect."""

from replen_actors.planning.methods import Method

METHOD = Method(reason="it replaces what was sold", replaces_sales=True)
