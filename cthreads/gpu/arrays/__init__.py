"""Arrays on a device, and their links to host objects."""
