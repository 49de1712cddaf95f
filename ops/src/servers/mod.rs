//! Private Redis and MySQL servers on loopback, for `dev` and the tests. They touch no other server.

mod cluster;
mod mysql;
mod process;
mod redis;

use std::path::{Path, PathBuf};

use anyhow::Context;

pub use self::cluster::{NodePorts, form_cluster};
pub use self::mysql::MysqlServer;
pub use self::process::Process;
pub use self::redis::RedisServer;

/// Packages put servers here, and an ordinary user's PATH often lacks them.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/local/sbin", "/usr/sbin", "/usr/libexec"];

pub fn find_redis() -> anyhow::Result<PathBuf> {
    find_program(&["redis-server", "valkey-server"], &[]).context(
        "cannot find redis-server; install Redis 7 or later, or run `ops/dev` in a checkout, which does that",
    )
}

pub fn find_mysql() -> anyhow::Result<PathBuf> {
    find_program(&["mysqld", "mariadbd"], &[])
        .context("cannot find mysqld or mariadbd; install MySQL or MariaDB, or run `ops/dev` in a checkout, which does that")
}

/// Looks in `first`, then on PATH, then in the system's folders.
fn find_program(names: &[&str], first: &[&Path]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = first
        .iter()
        .map(PathBuf::from)
        .chain(std::env::split_paths(&path))
        .chain(SYSTEM_FOLDERS.map(PathBuf::from));
    folders
        .flat_map(|folder| names.iter().map(move |name| folder.join(name)))
        .find(|program| program.is_file())
}
