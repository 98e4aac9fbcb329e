//! The session API, the proxy, MCP and the console over HTTP.
