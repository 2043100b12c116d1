"""One module a protocol, as pure functions, and the table of who speaks which."""
