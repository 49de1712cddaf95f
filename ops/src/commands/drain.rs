//! Waits until all that was accepted before the call is in MySQL. Later writes do not prolong the wait.

use std::io::Write;
use std::time::Duration;

use anyhow::bail;
use clap::Args;
use likestream_common::redis::Survey;
use likestream_common::settings::{ServerSettings, parse_duration};
use likestream_common::{Retry, Store, StoreResult};

#[derive(Args, Debug)]
pub struct DrainOptions {
    /// Give up after this long
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = parse_timeout)]
    timeout: Duration,
}

/// A bare number is seconds, as it is for most commands' timeouts.
fn parse_timeout(text: &str) -> Result<Duration, String> {
    parse_duration(text).or_else(|error| parse_duration(&format!("{text}s")).map_err(|_| error))
}

pub async fn run(servers: &ServerSettings, options: &DrainOptions) -> anyhow::Result<()> {
    let store = Store::open(servers).await?;
    let start = store.redis.survey().await?;
    match tokio::time::timeout(options.timeout, wait(&store, &start)).await {
        Ok(Ending::Arrived) => {
            Ok(writeln!(std::io::stdout(), "Drained: all that was accepted is in MySQL.")?)
        }
        Ok(Ending::Recovered) => Ok(writeln!(
            std::io::stdout(),
            "Drained, after a recovery: the consumers' log says whether Redis may have lost writes."
        )?),
        Ok(Ending::Lost) => bail!("entries left Redis without reaching MySQL; see the consumers' log"),
        Err(_) => {
            let status = store.status(Duration::from_secs(2)).await?;
            let reasons: String = status.problems.iter().map(|problem| format!("; {problem}")).collect();
            bail!("not drained after {:?}: the backlog is {}{reasons}", options.timeout, status.backlog)
        }
    }
}

/// For a command that reads MySQL and wants to see all that was accepted. Says whether it will.
pub(crate) async fn catch_up(store: &Store) -> bool {
    const PATIENCE: Duration = Duration::from_secs(30);
    match store.redis.survey().await {
        Ok(start) if start.backlog() == 0 => true,
        Ok(start) if start.partitions.iter().any(|partition| !partition.consumers.is_empty()) => {
            tokio::time::timeout(PATIENCE, wait(store, &start)).await.is_ok()
        }
        _ => false,
    }
}

pub(crate) const NOT_CAUGHT_UP: &str =
    "Warning: writes that wait in Redis are left out; see `likestream status`.";

enum Ending {
    Arrived,
    Recovered,
    Lost,
}

/// Waits until none of the entries is left in Redis. An outage only prolongs the wait.
async fn wait(store: &Store, start: &Survey) -> Ending {
    let mut retry = Retry::new(Duration::from_millis(5), Duration::from_millis(250));
    loop {
        if let Ok(Some(ending)) = look(store, start).await {
            return ending;
        }
        retry.wait().await;
    }
}

async fn look(store: &Store, start: &Survey) -> StoreResult<Option<Ending>> {
    store.redis.hurry().await?;
    let survey = store.redis.survey().await?;
    let is_left =
        survey.partitions.iter().zip(&start.partitions).any(|(now, then)| {
            now.oldest.is_some_and(|oldest| Some(oldest) <= then.oldest.max(Some(then.last)))
        });
    if is_left {
        return Ok(None);
    }
    let mut session = store.mysql.session().await?;
    let rows = session.partitions().await?;
    session.close().await;
    // An empty stream proves nothing in a Redis that was wiped, or that is not the one in use.
    if rows.iter().zip(&survey.partitions).any(|(row, now)| row.generation != now.generation) {
        return Ok(None);
    }
    let has_arrived =
        rows.iter().zip(&start.partitions).all(|(row, then)| row.checkpoint >= then.last && then.lost == 0);
    Ok(Some(match (has_arrived, survey.generation() == start.generation()) {
        (true, true) => Ending::Arrived,
        (true, false) => Ending::Recovered,
        (false, _) => Ending::Lost,
    }))
}
