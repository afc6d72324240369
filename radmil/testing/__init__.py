"""Conformance checks for plugins."""

from radmil.testing.checks import check_plugin

__all__ = ["check_plugin"]
