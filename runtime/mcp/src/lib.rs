//! MCP client and server for toolcell.
