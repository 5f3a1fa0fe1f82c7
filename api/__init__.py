"""The HTTP API: thin routers, authentication and errors."""
