"""Replen's own store, as a source and as a target."""
