"""The tables that follow from the chain: made again from it, compared, and mended."""
