use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use likestream_common::entry;
use likestream_common::mysql::{DeadLetter, Mysql, Usage};
use likestream_common::settings::ServerSettings;
use serde_json::{Value, json};

/// Prints one line of JSON for each dead letter.
pub async fn run(servers: &ServerSettings) -> anyhow::Result<()> {
    let mysql = Mysql::new(servers, Usage::Work)?;
    let mut session = mysql.greet().await?;
    session.identity().await?;
    session.finish();
    let mut last = None;
    loop {
        // A session for each page, because a pager may hold up the output for longer than one may idle.
        let mut session = mysql.session().await?;
        let mut letters = session.dead_letters(last.as_ref()).await?;
        session.finish();
        if letters.is_empty() {
            if last.is_none() {
                eprintln!("There are no dead letters.");
            }
            return Ok(());
        }
        for letter in &letters {
            writeln!(std::io::stdout(), "{}", describe(letter))?;
        }
        last = letters.pop();
    }
}

fn describe(letter: &DeadLetter) -> Value {
    // In the shape that POST /v1/events takes, so that it can be sent again.
    let event = entry::decode(&letter.payload).ok().map(|change| {
        let event_type = format!("{}{}", if change.linked { "" } else { "un" }, change.pair.relation);
        json!({ "type": event_type, "actor": change.pair.actor, "target": change.pair.target })
    });
    json!({
        "partition": letter.partition, "entry_id": letter.entry_id, "found_at": letter.found_at.to_rfc3339(),
        "reason": letter.reason, "event": event, "payload_base64": STANDARD.encode(&letter.payload),
    })
}
