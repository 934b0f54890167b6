"""Training contextual models in the background, in a process apart from the server."""
