//! Where every source's rows are checked: the good ones are spooled, and the others kept with their cause.

use std::fs::File;

use anyhow::Context;
use jiff::Timestamp;
use likestream_common::{Edge, Id, RelationRule, Stamp};

use super::options::FormatOptions;
use super::spool::Spool;
use super::time;
use crate::output::progress::Progress;
use crate::output::spreadsheet::{damage, is_no_value, protect, unprotect};

/// The time of a row that was refused only for its time. It adds nothing, and keeps `--sync` from removing its pair.
pub const REFUSED_TIME: Stamp = Stamp(i64::MAX);
const MAX_SHOWN: u64 = 10;
/// The source's clock may be this far ahead of ours.
const CLOCK_SKEW_US: i64 = 60_000_000;

/// A row's values as its source gives them. Empty text is no value.
pub struct Values<'a> {
    pub actor: &'a str,
    pub target: &'a str,
    pub time: &'a str,
    /// From a file that a spreadsheet may have saved.
    pub are_cells: bool,
}

pub struct Intake<'a> {
    pub format: &'a FormatOptions,
    rule: &'a RelationRule,
    began: Stamp,
    pub spool: Spool,
    pub progress: Progress,
    pub read: u64,
    pub refused: u64,
    /// Those of the refused rows that may stand for any pair.
    pub unreadable: u64,
    pub latest: Stamp,
    pub refusals: csv::Writer<File>,
}

impl<'a> Intake<'a> {
    pub fn new(rule: &'a RelationRule, format: &'a FormatOptions) -> anyhow::Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR")?;
        let mut refusals = csv::Writer::from_writer(file);
        refusals.write_record(["place", "cause", "row"])?;

        Ok(Self {
            format,
            rule,
            began: Stamp(Timestamp::now().as_microsecond()),
            spool: Spool::default(),
            progress: Progress::new(),
            read: 0,
            refused: 0,
            unreadable: 0,
            latest: Stamp(0),
            refusals,
        })
    }

    /// `describe` gives the row's place and its text.
    pub fn take(
        &mut self,
        values: Result<Values, String>,
        describe: impl FnOnce() -> (String, String),
    ) -> anyhow::Result<()> {
        self.read += 1;
        let is_garbled = |values: &Values| {
            self.is_checked(values)
                && [values.actor, values.target].iter().any(|id| damage(id).is_some() && !is_no_value(id))
        };
        self.unreadable += u64::from(values.as_ref().map_or(true, is_garbled));
        let cause = match values.and_then(|values| Ok((self.pair(&values)?, self.time(values.time)))) {
            Ok(((actor, target), time)) => {
                self.spool.push(Edge { actor, target, created_at: time.clone().unwrap_or(REFUSED_TIME) })?;
                match time {
                    Ok(time) => {
                        self.latest = self.latest.max(time);
                        return Ok(());
                    }
                    Err(cause) => cause,
                }
            }
            Err(cause) => cause,
        };
        let (place, row) = describe();
        self.refused += 1;
        if self.refused <= MAX_SHOWN {
            self.say(&format!("{place}: {cause}"));
        }
        Ok(self.refusals.write_record([&*place, &cause, &protect(row.trim_start())])?)
    }

    pub fn say(&mut self, note: &str) {
        self.progress.clear();
        eprintln!("{note}");
    }

    fn is_checked(&self, values: &Values) -> bool {
        values.are_cells && !self.format.ids_as_is
    }

    fn pair(&self, values: &Values) -> Result<(Id, Id), String> {
        let is_checked = self.is_checked(values);
        let id = |role: &str, text: &str| {
            if let Some(damage) = damage(text).filter(|_| is_checked) {
                return Err(format!(
                    "the {role} {} {damage}; export it as text, or pass --ids-as-is",
                    quote(text)
                ));
            }
            let text = unprotect(text).filter(|_| is_checked).unwrap_or(text);
            Id::parse(text).map_err(|error| match text {
                "" => format!("there is no {role}"),
                _ => format!("the {role} {} {error}", quote(text)),
            })
        };
        let (actor, target) = (id("actor", values.actor)?, id("target", values.target)?);
        if actor == target && !self.rule.allows_self_links {
            return Err(format!(
                "the target is the actor itself, which `{}:noself` in --relations forbids",
                self.rule.relation
            ));
        }
        Ok((actor, target))
    }

    fn time(&self, text: &str) -> Result<Stamp, String> {
        match text.trim() {
            "" | "NULL" | "null" | "\\N" => Ok(self.began),
            text => time::parse(text, self.format, Stamp(Timestamp::now().as_microsecond() + CLOCK_SKEW_US))
                .map_err(|cause| format!("the time {} {cause}", quote(text))),
        }
    }
}

/// Short, and with nothing that a terminal would act on.
fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}
