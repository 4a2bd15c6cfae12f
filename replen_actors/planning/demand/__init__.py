"""How fast each SKU sells."""
