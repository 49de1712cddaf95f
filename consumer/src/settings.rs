use std::net::SocketAddr;
use std::time::Duration;

use clap::{Args, value_parser};
use likestream_common::service::{parse_address, parse_duration};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Consumer")]
pub struct ConsumerSettings {
    /// How long an entry may wait for its commit. A full batch or a `committed` write flushes sooner
    #[arg(long, env = "LIKESTREAM_FLUSH_INTERVAL", default_value = "250ms", value_name = "TIME")]
    #[arg(value_parser = parse_duration)]
    pub flush_interval: Duration,

    /// The most entries of one partition in one transaction
    #[arg(long, env = "LIKESTREAM_BATCH_SIZE", default_value_t = 5000, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    pub batch_size: u32,

    /// How long a node stays pinned after its commit. A load that takes longer may be done again
    #[arg(long, env = "LIKESTREAM_RELEASE_DELAY", default_value = "2s", value_name = "TIME")]
    #[arg(value_parser = parse_duration)]
    pub release_delay: Duration,

    /// Turns the change feed on, and keeps changes for this long
    #[arg(long, env = "LIKESTREAM_CHANGES_RETENTION", value_name = "TIME", value_parser = parse_duration)]
    pub changes_retention: Option<Duration>,

    /// Where to serve the consumer's /metrics and /healthz
    #[arg(long, env = "LIKESTREAM_METRICS_LISTEN", value_name = "ADDRESS", value_parser = parse_address)]
    pub metrics_listen: Option<SocketAddr>,
}
