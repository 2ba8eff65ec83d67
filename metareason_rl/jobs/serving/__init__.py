"""Solves users' problems with a loaded model, and serves that over HTTP."""
