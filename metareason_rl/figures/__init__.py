"""A figure as data, the tools that add to it, and its picture."""
