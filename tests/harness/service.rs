//! Runs of the `likestream` program.

use std::path::Path;
use std::process::Command;

use likestream_ops::servers::Process;
use nix::sys::signal::Signal;

use super::machine::read;
use super::{Api, PATIENCE, eventually};

/// The program with only the given settings, each named without `LIKESTREAM_`.
pub fn likestream(arguments: &[&str], settings: &[(&str, &str)]) -> Command {
    let program = std::env::var_os("TEST_LIKESTREAM").unwrap_or(env!("CARGO_BIN_EXE_likestream").into());
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .envs(settings.iter().map(|(name, value)| (format!("LIKESTREAM_{name}"), value)));
    command
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, Some(1), "{self:#?}");
        self.stderr
    }

    /// The one line with which the program refused to go on.
    #[track_caller]
    pub fn refusal(self) -> String {
        assert!(matches!(self.code, Some(1 | 2)), "{self:#?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:#?}");
        self.stderr
    }
}

pub async fn run(command: Command) -> Finished {
    let output =
        tokio::time::timeout(PATIENCE, tokio::process::Command::from(command).kill_on_drop(true).output());
    let output = output.await.expect("the command never ended").unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { code: output.status.code(), stdout, stderr }
}

/// A running ingest or consumer. It is killed when dropped.
pub struct Service {
    pub process: Process,
    pub api: Api,
}

impl Service {
    pub async fn start(command: Command, log: &Path, port: u16) -> Self {
        let mut service = Self::spawn(command, log, port);
        eventually("the process serves", async || {
            assert!(service.process.exit_status().is_none(), "the process ended");
            service.api.try_get("/healthz").await.is_some()
        })
        .await;
        service
    }

    pub fn spawn(command: Command, log: &Path, port: u16) -> Self {
        Self { process: Process::spawn(command, log).unwrap(), api: Api::new(port) }
    }

    pub fn log(&self) -> String {
        read(self.process.log())
    }

    pub async fn logs(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), async || self.log().contains(text)).await;
    }

    pub fn freeze(&mut self) {
        self.process.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&mut self) {
        self.process.signal(Signal::SIGCONT);
    }

    pub async fn stop(mut self) {
        assert!(self.process.stop().await.is_some_and(|status| status.success()), "it did not stop cleanly");
    }
}

impl std::ops::Deref for Service {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            println!(
                "--- {}\n{}",
                self.process.log().display(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
