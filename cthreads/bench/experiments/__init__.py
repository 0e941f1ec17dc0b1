"""One file for each benchmark. Each has a `Case`, and lists its `COMMANDS`."""
