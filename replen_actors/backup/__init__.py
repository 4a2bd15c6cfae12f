"""Making a consistent copy of the store and the state database, and putting it back."""
