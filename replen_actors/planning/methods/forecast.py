"""Order for the forecast: enough for a service level until the next delivery, or for a cover."""

from replen_actors.planning.methods import Method

METHOD = Method(reason="stock will not cover the forecast", relies_on_history=True, follows_forecast=True)
