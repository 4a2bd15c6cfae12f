"""The Ray Serve app: HTTP API and authentication."""
