//! The stream entry format. Entries outlive a release, so every released version stays readable.
//!
//! An entry's id is its stamp, as `<milliseconds>-<microseconds>`. Its one field, `e`, holds the
//! MessagePack array `[version, relation, actor, target, linked]`.

use derive_more::Display;

use super::{Change, Id, Pair, Relation, Stamp};

pub const VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[display("{milliseconds}-{sequence}")]
#[serde(try_from = "String")]
pub struct EntryId {
    milliseconds: u64,
    sequence: u64,
}

impl EntryId {
    pub fn stamp(self) -> Stamp {
        let microseconds = self.milliseconds.saturating_mul(1000).saturating_add(self.sequence.min(999));
        Stamp(microseconds.try_into().unwrap_or(i64::MAX))
    }

    pub(crate) fn successor(self) -> Self {
        Self { sequence: self.sequence.saturating_add(1), ..self }
    }
}

impl From<Stamp> for EntryId {
    fn from(stamp: Stamp) -> Self {
        Self { milliseconds: stamp.0.unsigned_abs() / 1000, sequence: stamp.0.unsigned_abs() % 1000 }
    }
}

impl TryFrom<String> for EntryId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (milliseconds, sequence) = text.split_once('-').unwrap_or_default();
        Ok(Self { milliseconds: milliseconds.parse()?, sequence: sequence.parse()? })
    }
}

/// An entry as the stream holds it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: EntryId,
    pub payload: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it has format version {0}, and this build reads up to {VERSION}")]
    Newer(u64),
    #[error("{0}")]
    Malformed(String),
}

pub fn encode(pair: &Pair, linked: bool) -> Vec<u8> {
    let Pair { relation, actor, target } = pair;
    rmp_serde::to_vec(&(VERSION, relation, actor, target, linked)).expect("strings always encode")
}

/// What a pair's two entries have in common: all but the last byte. It names the pair in the queue.
pub(crate) fn stem(pair: &Pair) -> Vec<u8> {
    let mut entry = encode(pair, true);
    entry.pop();
    entry
}

pub fn decode(payload: &[u8]) -> Result<Change, DecodeError> {
    match version_of(payload) {
        Some(VERSION) => decode_version_1(payload).map_err(DecodeError::Malformed),
        Some(version) if version > VERSION => Err(DecodeError::Newer(version)),
        _ => Err(DecodeError::Malformed("it is not an array that starts with a format version".into())),
    }
}

fn version_of(mut payload: &[u8]) -> Option<u64> {
    rmp::decode::read_array_len(&mut payload).ok().filter(|&length| length > 0)?;
    rmp::decode::read_int(&mut payload).ok()
}

fn decode_version_1(payload: &[u8]) -> Result<Change, String> {
    let (_, relation, actor, target, linked): (u64, &str, &str, &str, bool) =
        rmp_serde::from_slice(payload).map_err(|error| error.to_string())?;
    let pair = Pair {
        relation: Relation::parse(relation)?,
        actor: Id::parse(actor).map_err(|error| format!("the actor {error}"))?,
        target: Id::parse(target).map_err(|error| format!("the target {error}"))?,
    };
    Ok(Change { pair, linked })
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &[u8] = b"\x95\x01\xa4like\xa3ann\xa217\xc3";

    #[test]
    fn version_1_keeps_its_bytes() {
        let change = decode(VERSION_1).unwrap();
        assert_eq!((change.pair.actor.as_str(), change.pair.target.as_str()), ("ann", "17"));
        assert!(change.linked);
        assert_eq!(encode(&change.pair, true), VERSION_1);
    }

    #[test]
    fn a_newer_version_is_told_from_damage() {
        assert_eq!(decode(b"\x92\x02\xc0"), Err(DecodeError::Newer(2)));
        for payload in [&VERSION_1[..9], b"", b"junk", b"\x95\x01\xa4like\xa0\xa217\xc3"] {
            assert!(matches!(decode(payload), Err(DecodeError::Malformed(_))), "{payload:?}");
        }
    }
}
