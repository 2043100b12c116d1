"""From a user's type to a schema, and from a model's text back to a value of that type."""
