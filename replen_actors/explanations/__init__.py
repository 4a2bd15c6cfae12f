"""Why a SKU has the numbers that it has. `wording` and `text` need only the standard library."""
