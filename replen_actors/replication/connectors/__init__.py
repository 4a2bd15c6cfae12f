"""One connector for each kind of place that a subjob can read or write."""
