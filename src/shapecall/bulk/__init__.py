"""Users' files as documents for a model."""
