"""How a trajectory is scored."""
