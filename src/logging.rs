use std::io::IsTerminal;

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args, Debug)]
#[command(next_help_heading = "General")]
pub struct LogSettings {
    /// How log lines are written to standard error
    #[arg(long, env = "LIKESTREAM_LOG_FORMAT", global = true, default_value = "text", ignore_case = true)]
    log_format: Format,

    /// The least that is logged. `debug` logs every request
    #[arg(long, env = "LIKESTREAM_LOG_LEVEL", global = true, default_value = "info", ignore_case = true)]
    log_level: Least,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Least {
    Error,
    Warn,
    Info,
    Debug,
}

impl LogSettings {
    pub fn install(&self) {
        let level = match self.log_level {
            Least::Error => Level::ERROR,
            Least::Warn => Level::WARN,
            Least::Info => Level::INFO,
            Least::Debug => Level::DEBUG,
        };
        // Our own lines only: libraries may log what they send.
        let registry = tracing_subscriber::registry().with(Targets::new().with_target("likestream", level));
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => registry.with(lines.with_ansi(std::io::stderr().is_terminal())).init(),
            Format::Json => registry.with(lines.json().flatten_event(true)).init(),
        }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.log_format, Format::Json)
    }
}
