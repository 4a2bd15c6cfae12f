"""LS Central's Average Usage: order enough for the average daily sales over the cover."""

from replen_actors.planning.methods import Method

METHOD = Method(reason="stock will not cover average sales", relies_on_history=True)
