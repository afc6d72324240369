"""Comparing models on held-out patients."""
