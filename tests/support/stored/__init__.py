"""Folders as each release left them. Add one with `python -m tests.support.stored`, and never change or remove one."""
