//! The auxiliary files of a bundle. At most one of them is in memory.

use std::collections::BTreeMap;
use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::ser::{Error as _, SerializeMap};
use serde::{Deserialize, Serialize, Serializer};

use crate::error::{BundleError, IoResultExt, Result};
use crate::layout::names::is_auxiliary_file_name;
use crate::spill::SpillBuffer;

/// Serializes as the files in base64, by their paths within the session's directory.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct BundleFiles {
    locations: BTreeMap<String, ContentLocation>,
    contents: SpillBuffer,
    /// The files that are not valid base64. They have no content.
    decode_errors: BTreeMap<String, base64::DecodeError>,
}

#[derive(Debug)]
struct ContentLocation {
    offset: u64,
    length: usize,
}

impl From<BTreeMap<String, String>> for BundleFiles {
    fn from(encoded_files: BTreeMap<String, String>) -> Self {
        let mut files = Self::default();
        for (name, encoded_content) in encoded_files {
            files.insert_encoded_file(name, &encoded_content);
        }
        files
    }
}

impl BundleFiles {
    pub fn is_empty(&self) -> bool {
        self.locations.is_empty()
    }

    pub fn insert_file(&mut self, name: String, content: &[u8]) {
        let location = ContentLocation {
            offset: self.contents.get_size(),
            length: content.len(),
        };
        self.contents.push_bytes(content);
        self.locations.insert(name, location);
    }

    pub fn insert_encoded_file(&mut self, name: String, encoded_content: &str) {
        let content = BASE64_STANDARD
            .decode(encoded_content)
            .unwrap_or_else(|error| {
                self.decode_errors.insert(name.clone(), error);
                Vec::new()
            });
        self.insert_file(name, &content);
    }

    /// Checks that each file has valid content, and a name inside the session's directory.
    pub fn validate_files(&self) -> Result<(), BundleError> {
        if let Some(name) = self
            .locations
            .keys()
            .find(|name| !is_auxiliary_file_name(name))
        {
            return Err(BundleError::InvalidFileName { name: name.clone() });
        }
        match self.decode_errors.first_key_value() {
            Some((name, error)) => Err(BundleError::InvalidFileContent {
                name: name.clone(),
                source: error.clone(),
            }),
            None => Ok(()),
        }
    }

    /// Passes the name and the content of each file to `visit`, until that fails.
    pub fn visit_files(&self, mut visit: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<()> {
        for (name, location) in &self.locations {
            self.read_content(location, |content| visit(name, content))
                .with_path(&std::env::temp_dir())??;
        }
        Ok(())
    }

    fn read_content<T>(
        &self,
        location: &ContentLocation,
        parse: impl FnOnce(&[u8]) -> T,
    ) -> io::Result<T> {
        self.contents
            .read_bytes(location.offset, location.length, parse)
    }
}

impl Serialize for BundleFiles {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut files = serializer.serialize_map(Some(self.locations.len()))?;
        for (name, location) in &self.locations {
            let encoded_content =
                self.read_content(location, |content| BASE64_STANDARD.encode(content));
            files.serialize_entry(name, &encoded_content.map_err(S::Error::custom)?)?;
        }
        files.end()
    }
}
