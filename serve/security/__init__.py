"""Who may call the service: tokens, and the guard that every request passes."""
