"""How Replen starts: the command, embedded Ray and the service."""
