"""Runs that wait or are going: who may start next, journals and schedules."""
