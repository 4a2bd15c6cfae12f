"""What each SKU is expected to sell. `forecast.py` says how the forecast's modules fit together."""
