"""The `kernel` dialect, with its builder, verifier, analyses and interpreter."""
