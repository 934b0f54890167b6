"""The service under wrk on loopback, beside an empty FastAPI route."""
