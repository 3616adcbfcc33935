"""From each complex op of a program to planes."""
