"""A policy of about a million parameters, and a task that it can learn only by drawing."""
