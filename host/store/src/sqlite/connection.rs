//! A connection, and the two views of it that the queries hang on.

use std::ops::Deref;
use std::path::Path;

use rusqlite::Connection;

use crate::error::{Result, StoreError};

const CACHED_STATEMENTS: usize = 64;

/// Where serde_json stops.
const MAX_DEPTH: usize = 128;

/// One consistent snapshot of the store.
pub(crate) struct Reader<'a> {
    pub(crate) db: &'a Connection,
}

/// One atomic change. It can read too, and sees its own writes.
pub(crate) struct Writer<'a>(Reader<'a>);

impl<'a> Writer<'a> {
    pub(crate) fn new(db: &'a Connection) -> Self {
        Self(Reader { db })
    }
}

impl<'a> Deref for Writer<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.0
    }
}

pub(crate) fn connect(path: &Path) -> Result<Connection> {
    let db = Connection::open(path)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(db)
}

/// The JSON to store. What came in just under serde's limit of nesting may be over it here, and would never load.
pub(crate) fn encode(value: &impl serde::Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?;
    let may_be_deep = json.bytes().filter(|byte| matches!(byte, b'{' | b'[')).count() >= MAX_DEPTH;
    if may_be_deep && serde_json::from_str::<serde_json::Value>(&json).is_err() {
        return Err(StoreError::TooDeep);
    }
    Ok(json)
}
