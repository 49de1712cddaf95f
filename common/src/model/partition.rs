use std::fmt;

use serde::{Deserialize, Serialize};

use super::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Partition(pub u16);

impl Partition {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// How many partitions a database has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partitions(u16);

impl Partitions {
    pub const DEFAULT: Self = Self(8);
    pub const MAX: u16 = 256;

    pub fn new(count: usize) -> Option<Self> {
        u16::try_from(count).ok().filter(|count| (1..=Self::MAX).contains(count)).map(Self)
    }

    pub fn count(self) -> u16 {
        self.0
    }

    pub fn all(self) -> impl Iterator<Item = Partition> {
        (0..self.0).map(Partition)
    }

    /// Part of the stored format: entries of one pair must stay in one stream across releases.
    pub fn of(self, id: &Id) -> Partition {
        const CRC32: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
        Partition((CRC32.checksum(id.as_str().as_bytes()) % u32::from(self.0)) as u16)
    }
}

/// A number in every node key. Raising it discards the whole cache. 0 means none yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Generation(pub i64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_standard_crc32() {
        // The published check value of CRC-32 for this text is 0xCBF43926.
        let id = Id::parse("123456789").unwrap();
        assert_eq!(Partitions::new(256).unwrap().of(&id), Partition(0x26));
    }
}
