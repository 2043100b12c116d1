"""Text to JSON values: the lenient reader, the search for an answer in prose, and partials."""
