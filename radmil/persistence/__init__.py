"""Model files, without pickle."""
