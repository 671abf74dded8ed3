"""The first screen: every run on a line, the most urgent first."""
