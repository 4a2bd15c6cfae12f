"""Quick tests of one module each. They use no files, databases or other processes."""
