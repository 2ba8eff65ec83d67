"""Implements active visual reasoning: an agent sees part of a tabletop scene, and acts until it can answer."""
