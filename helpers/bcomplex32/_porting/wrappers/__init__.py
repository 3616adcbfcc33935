"""Ported functions, modules, and Keras layers and models."""
