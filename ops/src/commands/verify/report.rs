use std::io::{self, Write};

use likestream_common::Node;

use crate::output::progress::Progress;

const MAX_LISTED: u64 = 1000;

/// Prints differences as they are found, and keeps only totals.
pub struct Report {
    progress: Progress,
    counts: u64,
    cached: u64,
    busy: u64,
    differences: u64,
}

impl Report {
    pub fn new() -> Self {
        Self { progress: Progress::new(), counts: 0, cached: 0, busy: 0, differences: 0 }
    }

    pub fn differences(&self) -> u64 {
        self.differences
    }

    pub fn difference(&mut self, node: &Node, what: &str) -> io::Result<()> {
        self.differences += 1;
        if self.differences <= MAX_LISTED { self.note(&format!("{node}: {what}")) } else { Ok(()) }
    }

    pub fn note(&mut self, line: &str) -> io::Result<()> {
        self.progress.clear();
        writeln!(io::stdout(), "{line}")
    }

    pub fn counts_checked(&mut self, total: u64) {
        self.counts = total;
        self.progress.show(|| format!("Checked {total} counts in MySQL"));
    }

    pub fn cached_checked(&mut self, more: usize) {
        self.cached += more as u64;
        self.progress.show(|| format!("Checked {} cached keys", self.cached));
    }

    pub fn skipped_as_busy(&mut self, more: usize) {
        self.busy += more as u64;
    }

    /// Prints the totals, and gives the number of differences.
    pub fn finish(mut self) -> io::Result<u64> {
        let Self { counts, cached, busy, differences, .. } = self;
        let skipped = if busy > 0 { format!(" ({busy} more were being written to)") } else { String::new() };
        let found = match differences {
            0 => "no differences".into(),
            1 => "1 difference".into(),
            2..=MAX_LISTED => format!("{differences} differences"),
            _ => format!("{differences} differences, of which the first {MAX_LISTED} are listed"),
        };
        self.note(&format!("Checked {counts} counts in MySQL and {cached} cached keys{skipped}: {found}."))?;
        Ok(differences)
    }
}
