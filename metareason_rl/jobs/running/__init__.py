"""Runs a job's parts on the cluster, and follows them from the driver."""
