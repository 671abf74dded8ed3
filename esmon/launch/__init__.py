"""Starts a job that cannot be edited, and ends it when it is asked to stop."""
