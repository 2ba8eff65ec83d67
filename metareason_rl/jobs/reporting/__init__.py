"""Turns runs and evaluations into a table and curves: `experiments` reads them, and `table` groups them."""
