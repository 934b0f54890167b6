"""The dashboard's pages and assets."""
