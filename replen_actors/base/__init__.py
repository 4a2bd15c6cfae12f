"""Small tools that know nothing of replenishment: arrays, storage, filter strings and date formulas."""
