"""Ray actors. They are thin shells, and the only part of the library that imports Ray."""
