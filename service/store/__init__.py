"""Tables, transactions and the batching writer: the only place that knows SQL."""
