//! The change feed: commits log the rows that they change, and readers follow that log.

mod feed;
pub(crate) mod log;

pub use feed::{ChangeFeed, FeedQuery, Start};
pub use log::{LoggedChange, tend, turn_on};
