"""Grounded fields: a value gets out only if it occurs in the text that the model was given.

Nothing in here is imported until a shape has such a field.
Calls to `regex` pass `concurrent=False`: else it lets go of the GIL at each match, which stalls
a run that has threads.
"""
