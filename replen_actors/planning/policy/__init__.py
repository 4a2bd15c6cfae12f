"""What each SKU orders, and why."""
