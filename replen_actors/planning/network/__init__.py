"""What passes between a warehouse and its stores."""
