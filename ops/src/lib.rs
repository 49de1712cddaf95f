//! likestream's commands for operators. Internal: no stable API.

pub mod bench;
pub mod commands;
pub mod import;
mod output;
pub mod servers;
