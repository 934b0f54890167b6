"""Requests routed to simulated upstreams that slow down under load, fail and hang."""
