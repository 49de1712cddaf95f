use std::io::Write;

use likestream_common::mysql::{Mysql, Usage};
use likestream_common::settings::ServerSettings;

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
            writeln!(std::io::stdout(), "{}", serde_json::to_string(letter)?)?;
        }
        last = letters.pop();
    }
}
