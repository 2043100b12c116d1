"""Getting a reply: addresses and keys, HTTP, retries, event framing, and the two drivers."""
