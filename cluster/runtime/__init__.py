"""Starts and joins Ray, for one run or for the service."""
