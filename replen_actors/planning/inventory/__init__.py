"""What each SKU has, what it expects, and when it was out of stock."""
