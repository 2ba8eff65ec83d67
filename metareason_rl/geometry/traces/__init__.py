"""Builds SFT traces. `builder` checks and keeps them, and `teacher` asks a model for them."""
