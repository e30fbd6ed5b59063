//! Read-only access to the SQLite databases of other agents.

use std::path::Path;

use harness_core::text::LazyDocument;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Row};
use serde_json::Value;

use crate::files::has_extension;

pub fn is_database(path: &Path) -> bool {
    has_extension(path, "db")
}

/// Opens a database without creating any file beside it. SQLite creates a write-ahead log even for
/// a read-only connection, unless the database is declared immutable.
pub fn open_database(path: &Path) -> rusqlite::Result<Connection> {
    let has_write_ahead_log = Path::new(&format!("{}-wal", path.display())).exists();
    let encoded_path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    Connection::open_with_flags(
        format!(
            "file:{encoded_path}?immutable={}",
            u8::from(!has_write_ahead_log)
        ),
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )
}

/// Converts `row` to an object, in which a column that an older schema lacks reads as null.
pub fn convert_row(row: &Row<'_>) -> rusqlite::Result<LazyDocument<'static>> {
    let mut object = serde_json::Map::new();
    for (index, name) in row.as_ref().column_names().enumerate() {
        let value = match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
        };
        object.insert(name.to_owned(), value);
    }
    Ok(Value::Object(object).into())
}
