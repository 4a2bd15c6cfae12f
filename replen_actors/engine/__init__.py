"""Carries out one run: hands its chunks to linked jobs, and watches them. Nothing here imports Ray."""
