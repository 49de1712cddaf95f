use std::io::Write;

use likestream_common::Database;
use likestream_common::commit::dead_letters;
use likestream_common::service::ServerSettings;

/// Prints one line of JSON for each dead letter.
pub async fn run(servers: &ServerSettings) -> anyhow::Result<()> {
    let database = Database::connect(servers).await?;
    database.check_schema().await?;
    let mut last = None;
    loop {
        let mut letters = dead_letters(&database, last.as_ref()).await?;
        if letters.is_empty() {
            if last.is_none() {
                eprintln!("There are no dead letters.");
            }
            return Ok(());
        }
        for letter in &letters {
            writeln!(std::io::stdout(), "{}", serde_json::to_string(letter)?)?;
        }
        last = letters.pop();
    }
}
