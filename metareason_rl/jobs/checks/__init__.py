"""Finds what would spoil a run, before anything heavy starts."""
