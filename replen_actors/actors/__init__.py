"""Ray actors: thin shells around `jobs`."""
