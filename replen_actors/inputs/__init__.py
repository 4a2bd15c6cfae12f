"""Table schemas, and the reader that turns files and frames into clean Arrow tables."""
