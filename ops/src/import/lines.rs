//! A file's lines, whichever way they end.

use std::collections::VecDeque;
use std::io::BufRead;

use anyhow::{Context, bail};

pub const MAX_LINE_BYTES: usize = 1024 * 1024;
const SAMPLE_LINES: usize = 1000;

#[derive(Clone)]
pub struct Line {
    /// From 1.
    pub number: u64,
    pub text: String,
    /// If not, `text` holds replacement characters.
    pub is_utf8: bool,
}

impl Line {
    pub fn is_comment(&self) -> bool {
        self.text.trim_start().starts_with('#')
    }

    /// Spreadsheets save an empty row as its separators.
    pub fn is_empty(&self) -> bool {
        self.text.chars().all(|character| character.is_whitespace() || ",;|\"".contains(character))
    }
}

pub struct Lines<R> {
    input: R,
    ahead: VecDeque<Line>,
    count: u64,
    follows_carriage_return: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input, ahead: VecDeque::new(), count: 0, follows_carriage_return: false }
    }

    /// The first lines that are not empty. They stay to be read.
    pub fn sample(&mut self) -> anyhow::Result<Vec<Line>> {
        let (mut bytes, mut rows) = (0, 0);
        while bytes < MAX_LINE_BYTES && rows < SAMPLE_LINES {
            let Some(line) = self.read()? else { break };
            if line.text.contains('\0') || line.text.starts_with("PK\u{3}\u{4}") {
                bail!(
                    "line {} is not UTF-8 text; save the file as \"CSV UTF-8\", or convert it with iconv",
                    line.number
                );
            }
            (bytes, rows) =
                (bytes + line.text.len() + 1, rows + usize::from(!line.is_empty() && !line.is_comment()));
            self.ahead.push_back(line);
        }
        Ok(self.ahead.iter().filter(|line| !line.is_empty()).cloned().collect())
    }

    pub fn next(&mut self) -> anyhow::Result<Option<Line>> {
        self.ahead.pop_front().map_or_else(|| self.read(), |line| Ok(Some(line)))
    }

    fn read(&mut self) -> anyhow::Result<Option<Line>> {
        let (mut bytes, number) = (Vec::new(), self.count + 1);
        loop {
            let buffer = self.input.fill_buf().with_context(|| format!("cannot read line {number}"))?;
            if buffer.is_empty() && bytes.is_empty() {
                return Ok(None);
            }
            if std::mem::take(&mut self.follows_carriage_return) && buffer.starts_with(b"\n") {
                self.input.consume(1);
                continue;
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let (length, is_whole) = (end.unwrap_or(buffer.len()), end.is_some() || buffer.is_empty());
            if bytes.len() + length > MAX_LINE_BYTES {
                bail!("line {number} is longer than the limit of 1 MiB");
            }
            bytes.extend_from_slice(&buffer[..length]);
            self.follows_carriage_return = buffer.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            if is_whole {
                break;
            }
        }
        self.count = number;
        let (mut text, is_utf8) = match String::from_utf8(bytes) {
            Ok(text) => (text, true),
            Err(error) => (String::from_utf8_lossy(error.as_bytes()).into(), false),
        };
        // On any line, because files get joined with `cat`.
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(Some(Line { number, text, is_utf8 }))
    }
}
