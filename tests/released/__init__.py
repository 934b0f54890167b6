"""What release 5fcc542 stored, offered and decided. Later versions are held to it."""
