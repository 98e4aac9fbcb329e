//! The SQLite store of an agent's sessions.
