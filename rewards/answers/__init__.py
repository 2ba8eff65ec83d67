"""Checks answers against references."""
