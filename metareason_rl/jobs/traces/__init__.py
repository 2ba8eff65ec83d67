"""Builds the traces of `data traces`: from solutions, from a teacher's episodes, or from an evaluation's."""
