"""Programs to read and run. Each checks its result against NumPy."""
