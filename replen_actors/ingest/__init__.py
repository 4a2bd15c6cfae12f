"""Reads files and frames into clean Arrow tables, and checks them."""
