"""The parts of a GRPO job that no other command has."""
