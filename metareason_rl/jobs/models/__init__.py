"""Provides the model that a run starts from."""
