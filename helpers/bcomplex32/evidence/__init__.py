"""The checks. Each returns data and prints nothing."""
