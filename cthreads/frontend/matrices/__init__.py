"""Cooperative matrices: `calls` checks what a kernel asks for, and `plain` or `native` does it.

What moves elements is written in the kernel language, in `library`.
"""
