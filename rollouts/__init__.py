"""How a policy meets an environment. Knows no geometry."""
