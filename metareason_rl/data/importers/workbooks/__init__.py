"""Reads the sheets of a workbook as they are shown, with a module for each format."""
