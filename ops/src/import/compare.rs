//! `verify --against-table`: the application's table beside a relation, pair by pair.

use std::io::Write;

use likestream_common::commit::catch_up;
use likestream_common::service::ServerSettings;
use likestream_common::{Pair, Store};

use super::diff::Diff;
use super::intake::Intake;
use super::options::{CompareOptions, FormatOptions};
use super::{STEPS_PER_PROGRESS, table};
use crate::output::NOT_CAUGHT_UP;

const MAX_LISTED: u64 = 1000;

/// Gives whether both have the same pairs.
pub async fn compare(servers: &ServerSettings, name: &str, options: &CompareOptions) -> anyhow::Result<bool> {
    let Some(relation) = &options.relation else {
        anyhow::bail!("name the relation too, as in `likestream verify like --against-table likes`");
    };
    let rule = options.source.relations.rule(relation)?;
    let store = Store::open(servers).await?;
    let format = FormatOptions { no_time: true, ..FormatOptions::default() };
    let mut intake = Intake::new(rule, &format)?;
    table::read(servers, name, &options.source, &mut intake).await?;
    anyhow::ensure!(
        intake.unreadable == 0,
        "{} rows cannot be read, so they cannot be compared",
        intake.unreadable
    );
    if !catch_up(&store).await {
        intake.say(NOT_CAUGHT_UP);
    }

    let Intake { mut spool, mut progress, read, refused, .. } = intake;
    let mut diff = Diff::new(&store.database, &rule.relation, spool.sorted()?, true)?;
    let (mut output, mut listed) = (std::io::stdout(), 0..MAX_LISTED);
    while let Some(changes) = diff.next(STEPS_PER_PROGRESS).await? {
        for (change, _) in
            changes.iter().filter(|change| change.from.xor(change.to).is_some()).zip(&mut listed)
        {
            let Pair { actor, target, .. } = &change.pair;
            progress.clear();
            writeln!(
                output,
                "{actor:?} to {target:?} is only in {}",
                if change.to.is_some() { "the table" } else { "likestream" }
            )?;
        }
        progress.show_bar("Comparing", diff.source.rows_passed, read);
    }
    progress.clear();
    let (missing, extra) = (diff.tally.added, diff.tally.removed);
    let aside = if refused > 0 { format!(", of which {refused} are not edges") } else { String::new() };
    match missing + extra {
        0 => writeln!(output, "Compared {read} rows{aside}: no differences.")?,
        _ => writeln!(
            output,
            "Compared {read} rows{aside}: {missing} pairs are only in the table, and {extra} only in likestream."
        )?,
    }
    Ok(missing + extra == 0)
}
