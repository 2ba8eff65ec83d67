"""Reads a job's problems, splits them into training and held-out, and prepares them."""
