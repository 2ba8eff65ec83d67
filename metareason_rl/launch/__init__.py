"""Turns a config into what a job runs on: a cluster, engines, models and the chosen task."""
