"""Reading logs as people and programs save them."""
