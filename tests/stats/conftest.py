from tests.stats.reference_data import asah, colon, r  # noqa: F401
