"""Slow and plain versions of the calculations, which tests compare the product with."""
