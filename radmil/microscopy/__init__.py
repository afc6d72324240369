"""Slide reading, tiling and stain normalisation."""
