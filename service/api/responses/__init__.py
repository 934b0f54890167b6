"""The shapes of answers. The OpenAPI document shows them, and tests hold the routes to them."""
