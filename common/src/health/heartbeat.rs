use serde::Serialize;

use crate::model::{Partition, StoreResult};
use crate::service::BacklogSettings;
use crate::store::{Database, STREAMS, Scope, Script, Store};

static CONSUMER: Script<ConsumerBeat, ()> = Script::new(include_str!("consumer_heartbeat.lua"), &[STREAMS]);
static INGEST: Script<IngestBeat, ()> = Script::new(include_str!("ingest_heartbeat.lua"), &[]);
static NOTE_ERROR: Script<CommitError, ()> = Script::new(include_str!("note_error.lua"), &[]);

#[derive(Serialize)]
pub struct ConsumerBeat {
    pub consumer: String,
    /// `None` when it leaves.
    pub flush_interval_ms: Option<u64>,
}

#[derive(Serialize)]
pub struct IngestBeat {
    pub ingest: String,
    /// `None` when it leaves.
    pub limits: Option<BacklogSettings>,
}

#[derive(Serialize)]
pub struct CommitError {
    pub partitions: Vec<Partition>,
    pub error: String,
}

// These only inform operators, and the driver logs outages, so a failure is not passed on.

pub async fn send_consumer_beat(store: &Store, beat: ConsumerBeat) {
    let _ = CONSUMER.call_in_every_scope(&store.redis, &beat).await;
}

pub async fn send_ingest_beat(store: &Store, beat: IngestBeat) {
    let _ = INGEST.call(&store.redis, Scope::FIRST, &beat).await;
}

pub async fn note_commit_error(store: &Store, error: CommitError) {
    let _ = NOTE_ERROR.call_in_every_scope(&store.redis, &error).await;
}

/// Lets an ingest see an outage begin and end even with no traffic.
pub async fn probe_mysql(database: &Database) -> StoreResult<()> {
    database.read(|mut session| async move { session.check_is_primary().await }).await
}
