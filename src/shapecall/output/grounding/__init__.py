"""Grounded fields: a value gets out only if it occurs in the text that the model was given.

Nothing in here is imported until a shape has such a field.
"""
