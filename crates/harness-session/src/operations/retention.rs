//! The rules that decide which sessions a prune keeps.

use std::str::FromStr;
use std::time::Duration;

const SECONDS_PER_DAY: u64 = 86_400;
const MAX_AGE_SECONDS: u64 = 999_999_999 * SECONDS_PER_DAY;

/// Which unpinned sessions a prune keeps.
#[derive(Clone, Copy, Debug)]
pub enum Retention {
    /// This many of the newest sessions.
    Newest(usize),
    /// Those with an event at or after this time, in Unix milliseconds.
    Since(u64),
}

impl Retention {
    /// Whether a session is kept, given that `retained_count` newer ones are. `read_last_event_ms`
    /// is called only if the rule needs it.
    pub fn retains_session(
        self,
        retained_count: usize,
        read_last_event_ms: impl FnOnce() -> u64,
    ) -> bool {
        match self {
            Self::Newest(max_count) => retained_count < max_count,
            Self::Since(cutoff_ms) => read_last_event_ms() >= cutoff_ms,
        }
    }
}

/// A duration that is written like `30d`, `12h` or `5m`.
#[derive(Clone, Debug)]
pub struct Age {
    /// The text that it was parsed from.
    pub text: String,
    /// At least one minute.
    pub duration: Duration,
}

/// The text is not a valid [`Age`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a positive whole number and d, h or m, such as 30d")]
pub struct AgeParseError;

impl Age {
    /// Returns the time that is this long before `now_ms`.
    pub fn compute_cutoff_ms(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.duration.as_millis() as u64)
    }
}

impl FromStr for Age {
    type Err = AgeParseError;

    fn from_str(text: &str) -> Result<Self, AgeParseError> {
        let mut characters = text.trim().chars();
        let unit_seconds = match characters.next_back() {
            Some('d' | 'D') => SECONDS_PER_DAY,
            Some('h' | 'H') => 3600,
            Some('m' | 'M') => 60,
            _ => return Err(AgeParseError),
        };
        let digits = characters.as_str().trim_end();
        if digits.starts_with('+') {
            return Err(AgeParseError);
        }
        let unit_count: u64 = digits.parse().map_err(|_| AgeParseError)?;
        match unit_count.checked_mul(unit_seconds) {
            Some(seconds @ 1..=MAX_AGE_SECONDS) => Ok(Self {
                text: text.to_owned(),
                duration: Duration::from_secs(seconds),
            }),
            _ => Err(AgeParseError),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn age_accepts_each_unit_in_any_case() {
        for (text, expected_seconds) in [("2d", 172_800), (" 3 H ", 10_800), ("5m", 300)] {
            assert_eq!(
                text.parse::<Age>().unwrap().duration.as_secs(),
                expected_seconds
            );
        }
    }

    #[test]
    fn age_rejects_invalid_numbers_and_units() {
        for text in [
            "",
            "d",
            "0d",
            "+1d",
            "-1d",
            "1.5d",
            "1",
            "1é",
            "1000000000d",
            "18446744073709551615d",
        ] {
            assert_eq!(text.parse::<Age>().err(), Some(AgeParseError), "{text:?}");
        }
    }
}
