"""The quick checks, which share one multiply: the oracle, graph scans, SavedModel and placement."""
