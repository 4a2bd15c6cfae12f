"""Keeps each table as sorted Parquet files with a Delta log, and says which version is current."""
