use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::LastChange;

/// The time of a change, in microseconds of Redis's clock. It rises strictly within a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Stamp(pub i64);

impl Stamp {
    /// `None` for a number that is not a time after 1970 which Redis's scores can hold exactly.
    pub fn new(microseconds: i64) -> Option<Self> {
        (1..1 << 53).contains(&microseconds).then_some(Self(microseconds))
    }

    /// RFC 3339 in UTC, with six decimals.
    pub fn to_rfc3339(self) -> String {
        format!("{:.6}", self.timestamp())
    }

    pub(crate) fn to_sql(self) -> String {
        self.timestamp().strftime("%Y-%m-%d %H:%M:%S%.6f").to_string()
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(Timestamp::MAX)
    }
}

/// A pair's last change as one number: its stamp if it linked, and the negated stamp if it unlinked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Score(pub i64);

impl Score {
    /// Of a pair that has no row in MySQL, and of whose past nothing is known.
    pub const ABSENT: Self = Self(-1);

    pub fn of(change: LastChange) -> Self {
        Self(if change.linked { change.stamp.0 } else { -change.stamp.0 })
    }

    pub fn of_row(created_at: Option<Stamp>) -> Self {
        created_at.map_or(Self::ABSENT, |stamp| Self(stamp.0))
    }

    pub fn last_change(self) -> LastChange {
        LastChange { stamp: Stamp(self.0.abs()), linked: self.0 > 0 }
    }

    pub fn created_at(self) -> Option<Stamp> {
        self.last_change().created_at()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_seconds_keep_six_decimals() {
        assert_eq!(Stamp(1_767_323_045_000_000).to_rfc3339(), "2026-01-02T03:04:05.000000Z");
        assert_eq!(Stamp(1_767_323_045_678_901).to_sql(), "2026-01-02 03:04:05.678901");
    }
}
