//! Entries that could not be committed. They are kept, never dropped.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::model::entry::{self, Entry};
use crate::model::{Partition, Stamp, StoreResult};
use crate::store::sql::query;
use crate::store::{Database, Session, column};

const MAX_REASON_CHARACTERS: usize = 500;
/// Our entries are under 1 KB. One that something else wrote must not exceed MySQL's packet size.
const MAX_PAYLOAD_BYTES: usize = 65_536;
const LETTERS_PER_STATEMENT: usize = 50;

// `likestream dead-letters` and the API print the same.
#[derive(Debug, Serialize, ToSchema)]
pub struct DeadLetter {
    #[schema(value_type = u16)]
    partition: Partition,
    entry_id: String,
    #[schema(format = DateTime)]
    found_at: String,
    reason: String,
    /// In the shape that `POST /v1/events` takes; null if the entry cannot be decoded.
    #[schema(required, value_type = Option<Object>)]
    event: Option<Value>,
    payload_base64: String,
}

fn event_of(payload: &[u8]) -> Option<Value> {
    let change = entry::decode(payload).ok()?;
    let event_type = format!("{}{}", if change.linked { "" } else { "un" }, change.pair.relation);
    Some(json!({ "type": event_type, "actor": change.pair.actor, "target": change.pair.target }))
}

/// Safe to repeat when a batch is delivered again.
pub async fn add(
    session: &mut Session,
    partition: Partition,
    entries: &[Entry],
    why: &str,
) -> StoreResult<()> {
    let reason: String = why.chars().take(MAX_REASON_CHARACTERS).collect();
    for entries in entries.chunks(LETTERS_PER_STATEMENT) {
        let rows = vec!["(?, ?, ?, ?, UTC_TIMESTAMP(6))"; entries.len()].join(", ");
        let mut insert = query(format!(
            "INSERT INTO likestream_dead_letters (partition_id, entry_id, reason, payload, found_at) \
             VALUES {rows} ON DUPLICATE KEY UPDATE entry_id = entry_id"
        ));
        for Entry { id, payload } in entries {
            let payload = &payload[..payload.len().min(MAX_PAYLOAD_BYTES)];
            insert = insert.bind(partition.0).bind(id.to_string()).bind(&reason).bind(payload);
        }
        session.execute(insert).await?;
    }
    Ok(())
}

pub async fn count(session: &mut Session) -> StoreResult<i64> {
    Ok(session.value(sqlx::query("SELECT COUNT(*) FROM likestream_dead_letters")).await?.unwrap_or(0))
}

/// The next few dead letters, in the order of partition and entry.
pub async fn dead_letters(database: &Database, after: Option<&DeadLetter>) -> StoreResult<Vec<DeadLetter>> {
    let statement = "SELECT partition_id, entry_id, reason, payload, \
         TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', found_at) FROM likestream_dead_letters \
         WHERE partition_id > ? OR (partition_id = ? AND entry_id > ?) ORDER BY partition_id, entry_id LIMIT 200";
    let (partition, entry_id) = after.map_or((0, ""), |letter| (letter.partition.0, &letter.entry_id));
    let read = |mut session: Session| async move {
        session.rows(sqlx::query(statement).bind(partition).bind(partition).bind(entry_id)).await
    };
    let rows = database.side_read(read).await?;
    let letter = |row| {
        Ok(DeadLetter {
            partition: Partition(column::<i32>(row, 0)? as u16),
            entry_id: column(row, 1)?,
            reason: column(row, 2)?,
            event: event_of(column(row, 3)?),
            payload_base64: STANDARD.encode(column::<&[u8]>(row, 3)?),
            found_at: Stamp(column(row, 4)?).to_rfc3339(),
        })
    };
    rows.iter().map(letter).collect()
}
