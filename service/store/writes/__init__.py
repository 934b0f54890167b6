"""The write path: queues, transactions and the cache."""
