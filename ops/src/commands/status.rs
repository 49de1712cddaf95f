use std::io::Write;

use clap::Args;
use likestream_common::Store;
use likestream_common::health::{self, PartitionStatus, Status};
use likestream_common::service::ServerSettings;

#[derive(Args, Debug)]
pub struct StatusOptions {
    /// Print JSON, as GET /v1/status gives it
    #[arg(long)]
    json: bool,
}

pub async fn run(servers: &ServerSettings, options: &StatusOptions) -> anyhow::Result<()> {
    let status = health::status(&Store::open_through_outage(servers).await?).await?;
    let text = if options.json { serde_json::to_string_pretty(&status)? } else { describe(&status) };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

fn describe(status: &Status) -> String {
    let mut lines: Vec<String> =
        status.problems.iter().map(|problem| format!("PROBLEM: {problem}")).collect();
    if lines.is_empty() {
        lines.push("All is well.".into());
    }
    lines.push(format!(
        "Backlog {}, pinned nodes {}, generation {}. Queued writes in that backlog: {}, which the table leaves out.\n",
        status.backlog, status.pinned, status.generation, status.queued
    ));

    let header = [
        "PARTITION",
        "STREAM",
        "STATE",
        "BACKLOG",
        "PENDING",
        "OLDEST",
        "CONSUMERS",
        "LAST COMMIT",
        "LAST ERROR",
    ];
    let rows = [header.map(String::from)].into_iter().chain(status.partitions.iter().map(cells));
    lines.push(crate::output::table::align(rows.map(Vec::from)));
    lines.join("\n")
}

fn cells(partition: &PartitionStatus) -> [String; 9] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    [
        partition.partition.to_string(),
        partition.stream_key.clone(),
        format!("{:?}", partition.state).to_lowercase(),
        partition.backlog.to_string(),
        partition.pending.to_string(),
        or_dash(partition.oldest_age_ms.map(|age_ms| format!("{:.1} s", age_ms as f64 / 1000.0))),
        partition.consumers.to_string(),
        or_dash(partition.last_commit.clone()),
        or_dash(partition.last_error.clone()),
    ]
}
