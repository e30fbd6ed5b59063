//! Streams the items of one array in a JSON document, so that memory use does not depend on the
//! document's size, and a truncated document yields its complete items.

use std::fmt;
use std::io::BufReader;
use std::path::Path;

use harness_core::text::{LazyDocument, LazyValue};
use harness_session::{Problem, ProblemCode};
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::emitter::{LineStatus, RecordEmitter};
use crate::files::open_document;

/// Calls `visit` for each item of the array that the document at `path` has under `key`.
pub fn visit_array_items(
    path: &Path,
    key: &str,
    emitter: &mut RecordEmitter<'_>,
    mut visit: impl FnMut(&LazyValue<'_>, &mut RecordEmitter<'_>) -> LineStatus,
) {
    let reader = match open_document(path) {
        Ok(reader) => BufReader::new(reader),
        Err(error) => return emitter.add_problem(Problem::from_read_error(path, error)),
    };
    let mut visitor = ArrayVisitor {
        key,
        emitter,
        visit: &mut visit,
    };
    let result = serde_json::Deserializer::from_reader(reader).deserialize_map(&mut visitor);
    if let Err(error) = result
        && !emitter.report.is_partial
    {
        let code = if error.is_eof() {
            ProblemCode::TornLine
        } else {
            ProblemCode::CorruptLine
        };
        let line_number = Some(error.line() as u64);
        emitter.add_problem(Problem::from_code(code, path, line_number, error));
    }
}

struct ArrayVisitor<'a, 'sink> {
    key: &'a str,
    emitter: &'a mut RecordEmitter<'sink>,
    visit: &'a mut dyn FnMut(&LazyValue<'_>, &mut RecordEmitter<'_>) -> LineStatus,
}

impl<'de> Visitor<'de> for &mut ArrayVisitor<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "an object with the array `{}`", self.key)
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<(), Map::Error> {
        let mut has_array = false;
        while let Some(key) = map.next_key::<String>()? {
            if key == self.key {
                has_array = true;
                map.next_value_seed(&mut *self)?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        if !has_array {
            self.emitter.count_line(LineStatus::Unknown);
        }
        Ok(())
    }

    fn visit_seq<Items: SeqAccess<'de>>(self, mut items: Items) -> Result<(), Items::Error> {
        let mut consumed_bytes = 0;
        // `from_json` accepts the unpaired surrogates that JavaScript writes; `serde_json` does not.
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            if self.emitter.window.is_past_head(consumed_bytes) {
                self.emitter.report.is_partial = true;
                return Err(Error::custom("the window ends before the array"));
            }
            consumed_bytes += item.get().len() as u64;
            let value = LazyDocument::from_json(item.get().as_bytes()).map_err(Error::custom)?;
            let status = (self.visit)(&value, self.emitter);
            self.emitter.count_line(status);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut ArrayVisitor<'_, '_> {
    type Value = ();

    fn deserialize<Input: Deserializer<'de>>(self, input: Input) -> Result<(), Input::Error> {
        input.deserialize_seq(self)
    }
}
