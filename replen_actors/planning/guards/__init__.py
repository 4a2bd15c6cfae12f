"""Keeps accidents in the input from becoming orders: it stops a run, holds a line, or warns."""
