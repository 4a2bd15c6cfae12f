"""Tests of several parts together on real files, databases and servers, but without Ray."""
