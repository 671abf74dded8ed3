"""The stop protocol, for both sides. Standard library only."""
