"""Tests through the command, the service and Ray, as users reach them."""
