"""Bags, outcomes, the registry, the cache and errors."""
