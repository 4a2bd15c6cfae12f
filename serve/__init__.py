"""The Ray Serve app: the HTTP API, the console and the checks on their callers."""
