"""Typed structured output and tool calling: a complete, valid value or a typed error."""
