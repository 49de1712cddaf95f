//! Changes the number of partitions. No edge or count stores its partition, so only the checkpoints
//! and Redis's keys are replaced. If it is killed, run it again; at worst the old keys stay behind, unused.

use anyhow::bail;
use likestream_common::mysql::{NamedLock, PartitionRow};
use likestream_common::redis::{Cause, PartitionSurvey, Survey};
use likestream_common::settings::ServerSettings;
use likestream_common::{Generation, Partitions, Store};

const LOCK_WAIT_SECONDS: u32 = 30;
const STEPS: &str = "stop ingest, run `likestream drain`, stop the consumers, and try again";

pub async fn run(servers: &ServerSettings, wanted: Partitions) -> anyhow::Result<()> {
    let store = Store::open(servers).await?;
    let mut session = store.mysql.session().await?;
    if session.is_locked(NamedLock::Serving).await?
        || !session.try_lock(NamedLock::Recovery, LOCK_WAIT_SECONDS).await?
    {
        bail!("a consumer is running; {STEPS}");
    }
    session.begin().await?;
    let rows = session.lock_all_partitions().await?;
    if rows.len() == usize::from(wanted.count()) {
        return Ok(());
    } else if rows.len() != usize::from(store.redis.partitions().count()) {
        bail!("another `likestream migrate` has just changed their number to {}", rows.len());
    }
    check_drained_and_stopped(&store.redis.survey().await?, &rows)?;
    // From here on, an ingest that we did not see can add nothing.
    let token = format!("{:032x}", rand::random::<u128>());
    store.redis.pause(&token, Cause::Requested).await?;
    let survey = store.redis.survey().await?;
    check_drained_and_stopped(&survey, &rows)?;

    // Paused, the new partitions are opened by the next consumer, which has no loss to report.
    store.redis.with_partitions(wanted).pause(&token, Cause::Requested).await?;
    // A pair moves to another partition, whose stamps must go on above its old ones.
    let checkpoint = rows.iter().map(|row| row.checkpoint).max().unwrap_or_default();
    let generation = rows.iter().map(|row| row.generation).max().unwrap_or_default().max(survey.generation());
    let row = |partition| PartitionRow { partition, checkpoint, generation: Generation(generation.0 + 1) };
    session.replace_partitions(&wanted.all().map(row).collect::<Vec<_>>()).await?;
    session.commit().await?;
    store.redis.retire(&token).await?;
    session.close().await;
    Ok(())
}

fn check_drained_and_stopped(survey: &Survey, rows: &[PartitionRow]) -> anyhow::Result<()> {
    let partitions = &survey.partitions;
    if partitions.iter().any(|partition| partition.ingests > 0 || !partition.consumers.is_empty()) {
        bail!("an ingest or a consumer was running in the last 5 s; {STEPS}");
    }
    if survey.backlog() > 0 {
        bail!("the backlog is {}; {STEPS}", survey.backlog());
    }
    let is_ahead =
        |(partition, row): (&PartitionSurvey, &PartitionRow)| partition.checkpoint > row.checkpoint;
    if partitions.iter().any(|partition| partition.lost > 0) || partitions.iter().zip(rows).any(is_ahead) {
        bail!("a recovery is due; run a consumer once, stop it, and try again");
    }
    // An empty backlog proves nothing if it is that of another Redis than the services use.
    let is_prepared = |partition: &PartitionSurvey| partition.cause == Some(Cause::Requested);
    if partitions
        .iter()
        .zip(rows)
        .any(|(partition, row)| partition.generation < row.generation && !is_prepared(partition))
    {
        bail!(
            "this Redis is not the one that was last used; check LIKESTREAM_REDIS_URL, or run a consumer on it once"
        );
    }
    Ok(())
}
