"""Readers for cohort tables, volumes and feature files."""
