"""From users' files to documents, and from a model's answers to tables and reports."""
