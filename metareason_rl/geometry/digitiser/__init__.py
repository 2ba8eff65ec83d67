"""The digitiser: a picture and its question become a figure that lies on that picture. It asks no language model.

A place is a complex number, in pixels of a working copy of the picture with y down, until the figure is made.
"""
