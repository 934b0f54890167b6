"""How often the verdict is wrong, and how soon it is right."""
