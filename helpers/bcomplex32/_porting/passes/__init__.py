"""From a program to a better program, or to a plan for it."""
