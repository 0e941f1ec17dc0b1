"""Work for the device: describing it, batching it, encoding it and submitting it."""
