"""Balancing, the run state machine, the queue and the state database. Nothing here imports Ray."""
