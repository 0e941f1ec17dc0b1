"""The driver: loading Vulkan, and learning what each of its devices can do."""
