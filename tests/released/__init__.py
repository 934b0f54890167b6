"""What each release stored, offered and decided. Later versions are held to it.

A release is known here by its schema: 0001 is commit 5fcc542, and 0002 is commit fac4310.
"""
