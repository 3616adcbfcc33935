"""What is decided about a program from its shapes, op types and edges alone."""
