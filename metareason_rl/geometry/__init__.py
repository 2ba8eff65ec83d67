"""Figures, the tools that add to them, their pictures, and the environment in which a policy draws."""
