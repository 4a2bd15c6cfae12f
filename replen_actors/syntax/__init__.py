"""The two small grammars of Business Central: filter strings and date formulas."""
