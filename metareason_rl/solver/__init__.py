"""Solves a problem that arrives as a picture: the converter, the figure judge and the reasoner."""
