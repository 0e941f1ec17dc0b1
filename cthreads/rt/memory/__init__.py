"""Device memory, and the tickets that say when the device has finished with it."""
