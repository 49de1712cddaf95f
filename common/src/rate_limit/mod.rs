//! The rate limit for each actor.

use std::str::FromStr;
use std::time::Duration;

use serde_json::json;

use super::script::{Script, script};
use super::{Redis, Scope};
use crate::settings::parse_duration;
use crate::{Id, StoreResult};

static COUNT_WRITES: Script = script!("rate_limit/count_writes");

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub writes: u32,
    pub window: Duration,
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rate = text.split_once('/').and_then(|(writes, window)| {
            let one = if window.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
            let window = parse_duration(&format!("{one}{}", window.trim()));
            Some(Self {
                writes: writes.trim().parse().ok().filter(|&writes| writes > 0)?,
                window: window.ok()?,
            })
        });
        rate.ok_or("give a number of writes and a time, such as 30/10s or 100/m")
    }
}

impl Redis {
    /// Each request is actors of the scope, with their numbers of writes. Gives how long each must wait.
    pub async fn count_writes(
        &self,
        scope: Scope,
        rate: Rate,
        requests: &[Vec<(Id, u32)>],
    ) -> StoreResult<Vec<Duration>> {
        let placed = |(actor, writes): &(Id, u32)| json!([self.partitions().of(actor), actor, writes]);
        let requests: Vec<Vec<_>> =
            requests.iter().map(|actors| actors.iter().map(placed).collect()).collect();
        let input = json!({ "writes": rate.writes, "window_ms": rate.window.as_millis() as u64, "requests": requests });
        let waits: Vec<u64> = self.call(scope, &COUNT_WRITES, input).await?;
        Ok(waits.into_iter().map(Duration::from_millis).collect())
    }
}
