use std::path::Path;
use std::process::Command;

use anyhow::Context;

use super::process::{Process, check_port_is_free};

pub struct RedisServer {
    pub process: Process,
    pub port: u16,
}

impl RedisServer {
    /// Starts Redis as likestream wants it, with its data in `folder`. `overrides` are further arguments.
    pub async fn start(program: &Path, folder: &Path, port: u16, overrides: &[&str]) -> anyhow::Result<Self> {
        check_port_is_free(port)?;
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let mut command = Command::new(program);
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--dir"]).arg(folder);
        command.args([
            "--appendonly",
            "yes",
            "--save",
            "",
            "--maxmemory",
            "512mb",
            "--maxmemory-policy",
            "volatile-lru",
        ]);
        command.args(overrides);
        let mut server = Self { process: Process::spawn(command, &folder.join("redis.log"))?, port };
        let (url, process_id) = (server.url(), server.process.id());
        let answers = || async { is_ready(&url, process_id).await.unwrap_or(false) };
        server.process.wait_until_ready(answers).await?;
        Ok(server)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}

async fn is_ready(url: &str, process_id: u32) -> redis::RedisResult<bool> {
    let mut connection = redis::Client::open(url)?.get_multiplexed_async_connection().await?;
    match redis::cmd("INFO").query_async::<redis::InfoDict>(&mut connection).await {
        Ok(info) => Ok(info.get("process_id") == Some(process_id) && info.get("loading") == Some(0)),
        Err(error) => Ok(error.code() == Some("NOAUTH")),
    }
}
