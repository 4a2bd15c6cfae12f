"""Writes published tables as files for people and for other programs."""
