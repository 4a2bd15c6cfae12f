"""What each kind of job does, as a plan for the engine."""
