"""Finds the figure in a problem's picture, by image processing and with no language model.

A place is a complex number, in pixels of a working copy of the picture with y down, until the figure is made.
"""
