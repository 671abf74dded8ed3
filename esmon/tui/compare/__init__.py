"""Several runs on one chart, ranked at an equal budget."""
