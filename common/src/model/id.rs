use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The id of an actor or a target. Compared and ordered byte for byte.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(Arc<str>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum IdError {
    #[error("is empty")]
    Empty,
    #[error("is {0} bytes long; the limit is {max}", max = Id::MAX_BYTES)]
    TooLong(usize),
    #[error("contains a control character")]
    Control,
    #[error("starts or ends with white space")]
    WhiteSpace,
    #[error("is `.` or `..`, which URL libraries rewrite")]
    Dots,
}

impl Id {
    pub const MAX_BYTES: usize = 255;

    pub fn parse(text: &str) -> Result<Self, IdError> {
        if text.is_empty() {
            Err(IdError::Empty)
        } else if text.len() > Self::MAX_BYTES {
            Err(IdError::TooLong(text.len()))
        } else if text.contains(char::is_control) {
            Err(IdError::Control)
        } else if text.trim().len() != text.len() {
            Err(IdError::WhiteSpace)
        } else if matches!(text, "." | "..") {
            Err(IdError::Dots)
        } else {
            Ok(Self(text.into()))
        }
    }

    /// An id read back from Redis or MySQL, which was checked on its way in.
    pub(crate) fn stored(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Quoted and escaped, so that an id in a log or a report stays text.
impl fmt::Debug for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_counts_bytes() {
        assert!(Id::parse(&"x".repeat(255)).is_ok());
        assert_eq!(Id::parse(&"é".repeat(128)), Err(IdError::TooLong(256)));
    }

    #[test]
    fn white_space_is_allowed_only_inside() {
        assert!(Id::parse("a b").is_ok());
        for text in [" a", "a\u{a0}", "\u{3000}a"] {
            assert_eq!(Id::parse(text), Err(IdError::WhiteSpace));
        }
    }

    #[test]
    fn control_characters_and_dot_segments_are_refused() {
        assert_eq!(Id::parse("a\u{85}b"), Err(IdError::Control));
        assert_eq!(Id::parse(".."), Err(IdError::Dots));
        assert!(Id::parse("...").is_ok());
    }
}
