"""A made-up grocery and homeware chain, for a first run without any data of one's own."""

from cluster.demo.tables import write_demo

__all__ = ["write_demo"]
