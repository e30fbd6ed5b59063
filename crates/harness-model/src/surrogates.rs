//! Rejoins a UTF-16 surrogate pair that a server has split between two events.

use std::ops::Range;

const ESCAPE_LENGTH: usize = 6;
const HIGH_SURROGATES: Range<u16> = 0xD800..0xDC00;
const LOW_SURROGATES: Range<u16> = 0xDC00..0xE000;

/// Delays an event in which a string ends in a high surrogate until the next event has arrived.
#[derive(Default)]
pub struct SurrogateJoiner {
    /// The JSON text of the delayed event, and the offset of the escape in it.
    delayed_event: Option<(String, usize)>,
}

impl SurrogateJoiner {
    /// Takes the JSON text of the next event, and returns the events that are ready, in order.
    pub fn push_event(&mut self, mut data: String) -> [Option<String>; 2] {
        let mut previous_event = None;
        if let Some((mut delayed_data, high_offset)) = self.delayed_event.take() {
            let low_offset =
                iter_escapes(&data, LOW_SURROGATES).find(|&offset| data[..offset].ends_with('"'));
            if let Some(low_offset) = low_offset {
                let escape = delayed_data.drain(high_offset..high_offset + ESCAPE_LENGTH);
                data.insert_str(low_offset, escape.as_str());
            }
            previous_event = Some(delayed_data);
        }
        let high_offset = iter_escapes(&data, HIGH_SURROGATES)
            .find(|&offset| data[offset + ESCAPE_LENGTH..].starts_with('"'));
        let Some(high_offset) = high_offset else {
            return [previous_event, Some(data)];
        };
        self.delayed_event = Some((data, high_offset));
        [previous_event, None]
    }

    /// Returns the delayed event, at the end of the stream.
    pub fn take_delayed_event(&mut self) -> Option<String> {
        self.delayed_event.take().map(|(data, _)| data)
    }
}

/// Iterates over the offsets of the `\uXXXX` escapes in `json` whose value is in `code_units`.
fn iter_escapes(json: &str, code_units: Range<u16>) -> impl Iterator<Item = usize> {
    let offsets = json.match_indices("\\u").map(|(offset, _)| offset);
    offsets.filter(move |&offset| {
        let backslash_count = offset - json[..offset].trim_end_matches('\\').len();
        let code_unit = json
            .get(offset + 2..offset + ESCAPE_LENGTH)
            .and_then(|digits| u16::from_str_radix(digits, 16).ok());
        backslash_count.is_multiple_of(2)
            && code_unit.is_some_and(|unit| code_units.contains(&unit))
    })
}
