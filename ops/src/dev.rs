//! Everything on one machine: a private Redis and MySQL, an ingest and a consumer.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Args;
use likestream_common::settings::{CacheSettings, ServerSettings};
use likestream_consumer::ConsumerSettings;
use likestream_ingest::{Ingest, IngestSettings};
use tokio_util::sync::CancellationToken;

use crate::migrate::migrate;
use crate::servers::{MysqlServer, RedisServer, find_mysql, find_redis};

const DATABASE: &str = "likestream";

#[derive(Args, Debug)]
pub struct DevOptions {
    /// Where the servers keep their data between runs
    #[arg(long, default_value = ".likestream", value_name = "FOLDER")]
    data_dir: PathBuf,

    /// The private Redis's port
    #[arg(long, default_value_t = 6380, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    redis_port: u16,

    /// The private MySQL's port
    #[arg(long, default_value_t = 3307, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    mysql_port: u16,

    #[command(flatten)]
    ingest: IngestSettings,
    #[command(flatten)]
    consumer: ConsumerSettings,
    #[command(flatten)]
    cache: CacheSettings,
}

pub async fn run(options: &DevOptions, shutdown: CancellationToken) -> anyhow::Result<()> {
    let programs = (find_redis()?, find_mysql()?);
    let _lock = lock_folder(&options.data_dir)?;
    eprintln!("Starting Redis and MySQL in {} ...", options.data_dir.display());
    let Some(started) = shutdown.run_until_cancelled(start_servers(options, programs)).await else {
        return Ok(());
    };
    let (mut redis, mut mysql) = started?;
    let servers = ServerSettings {
        redis_url: redis.url().into(),
        mysql_url: Some(mysql.url(DATABASE).into()),
        prefix: "ls".into(),
    };
    let result = tokio::select! {
        result = run_services(&servers, options, &shutdown) => result,
        _ = redis.process.ended() => redis.process.check_alive(),
        _ = mysql.process.ended() => mysql.process.check_alive(),
    };
    eprintln!("Stopping Redis and MySQL ...");
    tokio::join!(redis.process.stop(), mysql.process.stop());
    result
}

fn lock_folder(folder: &Path) -> anyhow::Result<File> {
    let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
    let lock =
        lock.with_context(|| format!("cannot write in {}; choose another --data-dir", folder.display()))?;
    if lock.try_lock().is_err() {
        bail!(
            "another `likestream dev` is using {}; stop it, or choose another --data-dir",
            folder.display()
        );
    }
    Ok(lock)
}

async fn start_servers(
    options: &DevOptions,
    (redis, mysql): (PathBuf, PathBuf),
) -> anyhow::Result<(RedisServer, MysqlServer)> {
    let redis = RedisServer::start(&redis, &options.data_dir.join("redis"), options.redis_port, &[]).await;
    let redis = redis.context("cannot start a private Redis (--redis-port chooses its port)")?;
    let mysql = MysqlServer::start(&mysql, &options.data_dir.join("mysql"), options.mysql_port, &[]).await;
    let mysql = mysql.context("cannot start a private MySQL (--mysql-port chooses its port)")?;
    mysql.create_database(DATABASE).await?;
    Ok((redis, mysql))
}

async fn run_services(
    servers: &ServerSettings,
    options: &DevOptions,
    shutdown: &CancellationToken,
) -> anyhow::Result<()> {
    migrate(servers, None).await?;
    let ingest = Ingest::start(servers, options.cache, &options.ingest).await?;
    let address = ingest.address()?;
    // The consumer outlasts ingest, so that `committed` writes under way can finish.
    let ingest_stopped = CancellationToken::new();
    let serve = async {
        if shutdown.run_until_cancelled(ingest.ready()).await.is_some() {
            announce(address, options)?;
            ingest.serve(shutdown.clone()).await?;
        }
        ingest_stopped.cancel();
        Ok(())
    };
    let consume = likestream_consumer::run(servers, options.cache, &options.consumer, ingest_stopped.clone());
    tokio::try_join!(serve, consume).map(drop)
}

fn announce(address: SocketAddr, options: &DevOptions) -> std::io::Result<()> {
    let DevOptions { redis_port, mysql_port, .. } = options;
    writeln!(
        std::io::stdout(),
        "
likestream is ready. Ctrl-C stops it; the data stays in {folder}.

  API    http://{address}    (docs: http://{address}/docs)
  Redis  redis-cli -p {redis_port}
  MySQL  mysql -h 127.0.0.1 -P {mysql_port} -u root {DATABASE}

Try:  curl -X PUT http://{address}/v1/like/actors/ann/targets/17

For the other commands:
  export LIKESTREAM_REDIS_URL=redis://127.0.0.1:{redis_port} LIKESTREAM_MYSQL_URL=mysql://root@127.0.0.1:{mysql_port}/{DATABASE}
",
        folder = options.data_dir.display(),
    )
}
