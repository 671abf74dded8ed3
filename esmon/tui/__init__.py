"""Snapshots to screen."""
