"""Users, their secrets and their tokens."""
