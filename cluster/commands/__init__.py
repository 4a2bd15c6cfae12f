"""One function per command. Each imports what it needs itself, so that the others start quickly."""
