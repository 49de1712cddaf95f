//! A child process that does not outlive us.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use likestream_common::service::Retry;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A large append-only file or a crash recovery takes a while.
const START_TIMEOUT: Duration = Duration::from_mins(5);
const STOP_TIMEOUT: Duration = Duration::from_mins(1);

pub struct Process {
    name: String,
    child: Child,
    /// A shell that ends the child when our end of its pipe closes, which happens even on `kill -9`.
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    /// Starts the command with its output appended to `log`.
    pub fn spawn(mut command: Command, log: &Path) -> anyhow::Result<Self> {
        let name = Path::new(command.get_program()).display().to_string();
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        // A group of its own keeps Ctrl-C from it, so that we can stop things in order.
        command.process_group(0).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -TERM "$0"; kill -CONT "$0""#, &child.id().to_string()])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { name, child, watchdog, log: log.into() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once a child is reaped, its id may be another process's.
        if self.exit_status().is_none() {
            let _ = kill(Pid::from_raw(self.child.id().cast_signed()), signal);
        }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok().flatten()?;
        self.dismiss_watchdog();
        Some(status)
    }

    pub fn check_alive(&mut self) -> anyhow::Result<()> {
        match self.exit_status() {
            Some(status) => bail!("{} ended ({status}); see {}", self.name, self.log.display()),
            None => Ok(()),
        }
    }

    /// Asks the process to end, and waits. One that takes too long is killed.
    pub async fn stop(&mut self) -> Option<ExitStatus> {
        self.signal(Signal::SIGTERM);
        self.signal(Signal::SIGCONT);
        let status = tokio::time::timeout(STOP_TIMEOUT, self.ended()).await.ok();
        self.kill();
        status
    }

    pub async fn ended(&mut self) -> ExitStatus {
        let mut retry = Retry::new(Duration::from_millis(5), Duration::from_millis(100));
        loop {
            match self.exit_status() {
                Some(status) => return status,
                None => retry.wait().await,
            }
        }
    }

    pub fn kill(&mut self) {
        self.dismiss_watchdog();
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub(super) async fn wait_until_ready<F: Future<Output = bool>>(
        &mut self,
        is_ready: impl Fn() -> F,
    ) -> anyhow::Result<()> {
        let began = Instant::now();
        let mut retry = Retry::new(Duration::from_millis(5), Duration::from_millis(100));
        while tokio::time::timeout(Duration::from_secs(5), is_ready()).await != Ok(true) {
            self.check_alive()?;
            if began.elapsed() > START_TIMEOUT {
                bail!("{} did not start within {START_TIMEOUT:?}; see {}", self.name, self.log.display());
            }
            retry.wait().await;
        }
        Ok(())
    }

    fn dismiss_watchdog(&mut self) {
        let _ = self.watchdog.kill();
        let _ = self.watchdog.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Refuses a port that another server holds, which we must never mistake for our own.
pub(super) fn check_port_is_free(port: u16) -> anyhow::Result<()> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .map(drop)
        .with_context(|| format!("cannot use port {port}"))
}
