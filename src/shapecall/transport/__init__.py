"""HTTP: addresses and keys, retry policy, event framing, and the two clients."""
