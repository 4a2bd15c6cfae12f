"""Tell people how runs ended."""
