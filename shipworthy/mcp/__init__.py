"""The MCP server for coding agents. It only calls the HTTP API, so it is the server that redacts held-out tests."""
