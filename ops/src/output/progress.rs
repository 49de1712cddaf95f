use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

/// Shows on standard error that a long command is getting on: in place on a terminal, else now and then.
pub struct Progress {
    is_terminal: bool,
    shown_at: Instant,
    is_on_screen: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { is_terminal: std::io::stderr().is_terminal(), shown_at: Instant::now(), is_on_screen: false }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        let interval = if self.is_terminal { Duration::from_millis(200) } else { Duration::from_secs(5) };
        if self.shown_at.elapsed() >= interval {
            self.clear();
            let _ = write!(std::io::stderr(), "{}{}", text(), if self.is_terminal { "" } else { "\n" });
            (self.shown_at, self.is_on_screen) = (Instant::now(), self.is_terminal);
        }
    }

    pub fn show_bar(&mut self, doing: &str, done: u64, total: u64) {
        const WIDTH: u64 = 30;
        self.show(|| {
            let (done, total) = (done.min(total), total.max(1));
            let filled = "#".repeat((WIDTH * done / total) as usize);
            format!("{doing} [{filled:width$}] {}%", 100 * done / total, width = WIDTH as usize)
        });
    }

    /// Makes room for other output.
    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_on_screen) {
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
