"""The three generators of geometry problems (`composer`, `textbook` and `tiny`), and what they share."""

EVAL_ONE_IN = 5
"""One in this many kinds of problem is kept for evaluation, and never made for training."""
