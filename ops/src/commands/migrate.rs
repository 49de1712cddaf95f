use std::io::Write;

use anyhow::Context;
use clap::{Args, value_parser};
use likestream_common::Partitions;
use likestream_common::mysql::{Migrated, Mysql, Usage};
use likestream_common::settings::ServerSettings;

#[derive(Args, Debug)]
pub struct MigrateOptions {
    /// The number of partitions; 8 for a new database. Changing it needs the services drained and stopped
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=i64::from(Partitions::MAX)))]
    partitions: Option<u16>,

    /// Let the next service that starts choose another Redis prefix. Drain and stop the services first
    #[arg(long)]
    forget_prefix: bool,
}

pub async fn run(servers: &ServerSettings, options: &MigrateOptions) -> anyhow::Result<()> {
    let wanted = options.partitions.and_then(|count| Partitions::new(count.into()));
    let Migrated { from_version, to_version, mut partitions } = migrate(servers, wanted).await?;
    if let Some(wanted) = wanted.filter(|&wanted| wanted != partitions) {
        crate::repartition::run(servers, wanted).await.context("cannot change the number of partitions")?;
        writeln!(
            std::io::stdout(),
            "Changed from {} to {} partitions. Start a consumer, then ingest.",
            partitions.count(),
            wanted.count()
        )?;
        partitions = wanted;
    }
    if options.forget_prefix {
        let mut session = Mysql::new(servers, Usage::Work)?.greet().await?;
        session.forget_prefix().await?;
        session.close().await;
    }
    let done = if from_version == to_version { "is up to date at" } else { "was migrated to" };
    writeln!(
        std::io::stdout(),
        "The schema {done} version {to_version}, with {} partitions.",
        partitions.count()
    )?;
    Ok(())
}

pub(crate) async fn migrate(
    servers: &ServerSettings,
    partitions: Option<Partitions>,
) -> anyhow::Result<Migrated> {
    let session = Mysql::new(servers, Usage::Work)?.greet().await?;
    session.migrate(partitions.unwrap_or(Partitions::DEFAULT)).await.context("cannot migrate")
}
