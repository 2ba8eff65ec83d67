"""Samples the episodes of an evaluation."""
