"""Activities: small requests that many callers queue and a few workers serve."""
