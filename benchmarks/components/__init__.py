"""Each extractor, aggregator, selector, head and statistic beside its peers."""
