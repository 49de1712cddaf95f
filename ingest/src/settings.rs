use std::net::SocketAddr;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Args, value_parser};
use likestream_common::settings::{BacklogSettings, RelationSettings, Secret, parse_address, parse_duration};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Ingest")]
pub struct IngestSettings {
    /// Where to serve the API
    #[arg(long, env = "LIKESTREAM_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    #[arg(value_parser = parse_address)]
    pub listen: SocketAddr,

    #[command(flatten)]
    pub relations: RelationSettings,

    /// Keys that may read, separated by commas
    #[arg(long, env = "LIKESTREAM_READ_KEYS", value_name = "KEYS")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    pub read_keys: Option<Secret>,

    /// Keys that may read and write
    #[arg(long, env = "LIKESTREAM_API_KEYS", value_name = "KEYS")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    pub api_keys: Option<Secret>,

    /// Keys that may do everything
    #[arg(long, env = "LIKESTREAM_ADMIN_KEYS", value_name = "KEYS")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    pub admin_keys: Option<Secret>,

    /// Listen beyond loopback even with no keys
    #[arg(long, env = "LIKESTREAM_INSECURE_NO_AUTH", value_parser = BoolishValueParser::new())]
    pub insecure_no_auth: bool,

    #[command(flatten)]
    pub backlog: BacklogSettings,

    /// The most requests at a time
    #[arg(long, env = "LIKESTREAM_MAX_IN_FLIGHT", default_value_t = 4096, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    pub max_in_flight: u32,

    /// The most open connections
    #[arg(long, env = "LIKESTREAM_MAX_CONNECTIONS", default_value_t = 10_000, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_connections: u32,

    /// How long a client may take to send a request's headers
    #[arg(long, env = "LIKESTREAM_HEADER_TIMEOUT", default_value = "10s", value_name = "TIME")]
    #[arg(value_parser = parse_duration)]
    pub header_timeout: Duration,

    /// How long a client may take to send a request's body
    #[arg(long, env = "LIKESTREAM_BODY_TIMEOUT", default_value = "10s", value_name = "TIME")]
    #[arg(value_parser = parse_duration)]
    pub body_timeout: Duration,

    /// How long a request may wait for Redis and MySQL before it gets a 503
    #[arg(long, env = "LIKESTREAM_STORE_TIMEOUT", default_value = "1800ms", value_name = "TIME")]
    #[arg(value_parser = parse_duration)]
    pub store_timeout: Duration,
}
