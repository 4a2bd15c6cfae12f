"""The reports that are made from published tables: proposals, stock-outs, and a comparison with LS Central."""
