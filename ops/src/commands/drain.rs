//! Waits until all that was accepted before the call is in MySQL. Later writes do not prolong the wait.

use std::io::Write;
use std::time::Duration;

use anyhow::bail;
use clap::Args;
use likestream_common::commit::{Drained, drain};
use likestream_common::service::{ServerSettings, parse_duration};
use likestream_common::{Store, health};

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
    let start = store.survey().await?;
    let drained = tokio::time::timeout(options.timeout, drain(&store, &start)).await;
    store.database.close().await;
    match drained {
        Ok(Drained::Arrived) => {
            Ok(writeln!(std::io::stdout(), "Drained: all that was accepted is in MySQL.")?)
        }
        Ok(Drained::AfterRecovery) => Ok(writeln!(
            std::io::stdout(),
            "Drained, after a recovery: the consumers' log says whether Redis may have lost writes."
        )?),
        Ok(Drained::Lost) => bail!("entries left Redis without reaching MySQL; see the consumers' log"),
        Ok(Drained::QueueInDoubt) => bail!(
            "a recovery came while queued writes waited, so they may not have reached MySQL; see the \
             consumers' log and `likestream dead-letters`, and then drain again"
        ),
        Err(_) => {
            let status = health::status(&store).await?;
            let reasons: String = status.problems.iter().map(|problem| format!("; {problem}")).collect();
            bail!("not drained after {:?}: the backlog is {}{reasons}", options.timeout, status.backlog)
        }
    }
}
