//! Changes the number of partitions. No edge or count stores its partition, so only the checkpoints
//! and Redis's keys are replaced. If it is killed, run it again; at worst the old keys stay behind, unused.

use super::pause::pause;
use crate::model::{Cause, Checkpoint, Generation, Identity, Partitions, StoreError, StoreResult, Survey};
use crate::store::checkpoints::{self, newest_generation};
use crate::store::{NamedLock, Store};

const LOCK_WAIT_SECONDS: u32 = 30;
const STEPS: &str = "stop ingest, run `likestream drain`, stop the consumers, and try again";

pub async fn repartition(store: &Store, wanted: Partitions) -> StoreResult<()> {
    let mut session = store.database.session().await?;
    if session.is_locked(NamedLock::Serving).await?
        || !session.try_lock(NamedLock::Recovery, LOCK_WAIT_SECONDS).await?
    {
        return refuse(format!("a consumer is running; {STEPS}"));
    }
    let mut transaction = session.begin().await?;
    let old = checkpoints::lock_all(&mut transaction).await?;
    if old.len() == usize::from(wanted.count()) {
        return Ok(());
    } else if old.len() != usize::from(store.partitions().count()) {
        return refuse(format!(
            "another `likestream migrate` has just changed their number to {}",
            old.len()
        ));
    }
    check_drained_and_stopped(&store.survey().await?, &old)?;
    // From here on, an ingest that we did not see can add nothing.
    let paused = pause(&store.redis, Cause::Requested).await?;
    let survey = store.survey().await?;
    check_drained_and_stopped(&survey, &old)?;

    // Paused, the new partitions are opened by the next consumer, which has no loss to report.
    let identity = Identity { database_id: store.redis.database_id.clone(), partitions: wanted };
    pause(&store.redis.with_identity(identity), Cause::Requested).await?;
    // A pair moves to another partition, whose stamps must go on above its old ones.
    let stamp = old.iter().map(|checkpoint| checkpoint.stamp).max().unwrap_or_default();
    let generation = Generation(newest_generation(&old).max(survey.generation()).0 + 1);
    let new: Vec<Checkpoint> =
        wanted.all().map(|partition| Checkpoint { partition, stamp, generation }).collect();
    transaction.execute("DELETE FROM likestream_partitions").await?;
    checkpoints::insert(&mut transaction, wanted).await?;
    checkpoints::save(&mut transaction, &new).await?;
    transaction.commit().await?;
    paused.retire().await?;
    session.close().await;
    Ok(())
}

fn check_drained_and_stopped(survey: &Survey, checkpoints: &[Checkpoint]) -> StoreResult<()> {
    if survey.any(|partition| !partition.ingests.is_empty() || !partition.consumers.is_empty()) {
        return refuse(format!("an ingest or a consumer was running in the last 5 s; {STEPS}"));
    }
    if survey.backlog() > 0 {
        return refuse(format!("the backlog is {}; {STEPS}", survey.backlog()));
    }
    let both = || survey.partitions.iter().zip(checkpoints);
    if survey.lost() > 0 || both().any(|(redis, mysql)| redis.checkpoint > mysql.stamp) {
        return refuse("a recovery is due; run a consumer once, stop it, and try again");
    }
    // An empty backlog proves nothing if it is that of another Redis than the services use.
    if both()
        .any(|(redis, mysql)| redis.generation < mysql.generation && redis.cause != Some(Cause::Requested))
    {
        return refuse(
            "this Redis is not the one that was last used; check LIKESTREAM_REDIS_URL, or run a consumer on it once",
        );
    }
    Ok(())
}

fn refuse(cause: impl Into<String>) -> StoreResult<()> {
    Err(StoreError::Setup(cause.into()))
}
