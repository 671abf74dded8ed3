"""Boxes that open over a page, and take the keys until they close."""
