"""Scores trajectories: the answer checker, the judge, and built-in and users' rewards."""
