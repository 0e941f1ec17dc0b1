"""The launch path: binding a kernel to its arguments, then starting or recording it."""
