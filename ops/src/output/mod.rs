//! What several commands print.

pub mod progress;
pub mod spreadsheet;
pub mod table;

pub const NOT_CAUGHT_UP: &str = "Warning: writes that wait in Redis are left out; see `likestream status`.";
