use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail};
use sqlx::{AssertSqlSafe, Connection, MySqlConnection};

use super::find_program;
use super::process::{Process, check_port_is_free};

/// MySQL or MariaDB, whose user `root` has no password.
pub struct MysqlServer {
    pub process: Process,
    pub port: u16,
}

struct Program {
    path: PathBuf,
    is_mariadb: bool,
}

impl MysqlServer {
    /// Starts the server with its data in `folder`, which is set up first if it is new.
    pub async fn start(program: &Path, folder: &Path, port: u16, overrides: &[&str]) -> anyhow::Result<Self> {
        check_port_is_free(port)?;
        let program = Program::new(program)?;
        fs::create_dir_all(folder.join("tmp"))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let folder = folder.canonicalize()?;
        let data = folder.join("data");
        if !data.exists() {
            program.initialize(&folder, overrides).await?;
        }
        let mut command = base_command(&program.path, &folder, &data);
        // Relative to the data folder, because a socket's path must be short.
        command.args(["--bind-address=127.0.0.1", "--socket=mysql.sock", "--loose-mysqlx=OFF"]);
        command
            .arg(format!("--port={port}"))
            .arg(path_option("--pid-file=", &folder.join("mysql.pid")))
            .args(overrides);
        let mut server = Self { process: Process::spawn(command, &folder.join("mysql.log"))?, port };
        let url = server.url("");
        let is_ready = || async { serves_folder(&url, &data).await.unwrap_or(false) };
        server.process.wait_until_ready(is_ready).await?;
        Ok(server)
    }

    pub fn url(&self, database: &str) -> String {
        format!("mysql://root@127.0.0.1:{}/{database}", self.port)
    }

    pub async fn create_database(&self, name: &'static str) -> anyhow::Result<()> {
        let mut connection = MySqlConnection::connect(&self.url("")).await?;
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE IF NOT EXISTS {name}")))
            .execute(&mut connection)
            .await?;
        Ok(connection.close().await?)
    }
}

impl Program {
    fn new(path: &Path) -> anyhow::Result<Self> {
        let version = Command::new(path).args(["--no-defaults", "--version"]).output();
        let version = version.with_context(|| format!("cannot run {}", path.display()))?.stdout;
        // The server finds its own files from where it really is.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        Ok(Self { path, is_mariadb: String::from_utf8_lossy(&version).contains("MariaDB") })
    }

    /// Works in another folder and renames it, so that an interrupted set-up is never taken for data.
    async fn initialize(&self, folder: &Path, overrides: &[&str]) -> anyhow::Result<()> {
        let fresh = folder.join("data.new");
        if fresh.exists() {
            fs::remove_dir_all(&fresh)?;
        }
        let mut command = if self.is_mariadb {
            let beside: Vec<PathBuf> =
                self.path.ancestors().skip(1).take(2).map(|folder| folder.join("bin")).collect();
            let beside: Vec<&Path> = beside.iter().map(PathBuf::as_path).collect();
            let installer =
                find_program(&["mariadb-install-db"], &beside).context("cannot find mariadb-install-db")?;
            // The installer is a shell script that splits paths at spaces, so it gets a relative one.
            let mut command = Command::new(installer);
            command.current_dir(folder).args(["--no-defaults", "--datadir=./data.new", "--skip-test-db"]);
            command.arg("--auth-root-authentication-method=normal").env("TMPDIR", folder.join("tmp"));
            command
        } else {
            let mut command = base_command(&self.path, folder, &fresh);
            command.arg("--initialize-insecure");
            command
        };
        command.args(overrides);
        let mut process = Process::spawn(command, &folder.join("mysql.log"))?;
        if !process.ended().await.success() {
            bail!("cannot set up a data folder for {}; see {}", self.path.display(), process.log().display());
        }
        Ok(fs::rename(fresh, folder.join("data"))?)
    }
}

fn base_command(program: &Path, folder: &Path, data: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .arg("--no-defaults")
        .arg(path_option("--datadir=", data))
        .arg(path_option("--tmpdir=", &folder.join("tmp")));
    if nix::unistd::geteuid().is_root() {
        command.arg("--user=root");
    }
    command
}

fn path_option(name: &str, path: &Path) -> OsString {
    let mut option = OsString::from(name);
    option.push(path);
    option
}

async fn serves_folder(url: &str, data: &Path) -> sqlx::Result<bool> {
    let mut connection = MySqlConnection::connect(url).await?;
    let folder: String = sqlx::query_scalar("SELECT @@datadir").fetch_one(&mut connection).await?;
    connection.close().await?;
    Ok(Path::new(&folder) == data)
}
