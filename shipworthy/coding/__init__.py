"""The MCP server for coding agents. It only calls the HTTP API, so the server decides what stays sealed."""
