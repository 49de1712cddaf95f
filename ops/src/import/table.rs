//! Reading the application's own table or view.

use anyhow::Context;
use likestream_common::Database;
use likestream_common::import::SourceTable;
use likestream_common::service::ServerSettings;

use super::columns::{Chosen, Column};
use super::intake::{Intake, Values};
use super::options::SourceOptions;

pub async fn read(
    servers: &ServerSettings,
    name: &str,
    source: &SourceOptions,
    intake: &mut Intake<'_>,
) -> anyhow::Result<()> {
    let servers = ServerSettings {
        mysql_url: source.source_url.clone().or(servers.mysql_url.clone()),
        ..servers.clone()
    };
    let database = Database::connect(&servers).await.map_err(|error| match source.source_url {
        Some(_) => {
            anyhow::anyhow!(error.to_string().replace("LIKESTREAM_MYSQL_URL", "LIKESTREAM_SOURCE_URL"))
        }
        None => error.into(),
    })?;
    let table = SourceTable::describe(&database, name)
        .await
        .with_context(|| format!("cannot read the table {name:?}"))?;
    let columns: Vec<Column> = table
        .columns
        .iter()
        .map(|described| {
            let mut column = Column::new(Some(&described.name), std::iter::empty());
            column.holds_times = described.is_time();
            column
        })
        .collect();
    let chosen = Chosen::find(&columns, source, intake.format)?;
    intake.say(&chosen.describe(&columns));

    let wanted: Vec<usize> = [chosen.actor, chosen.target].into_iter().chain(chosen.time).collect();
    let take = |row: &[Option<&[u8]>]| {
        let (cells, key) = row.split_at(wanted.len());
        let text = |index: usize| {
            let bytes = cells.get(index).copied().flatten().unwrap_or_default();
            str::from_utf8(bytes).map_err(|_| {
                "a value is not UTF-8; read a view that turns it into text, as HEX does".to_owned()
            })
        };
        let values = || Ok(Values { actor: text(0)?, target: text(1)?, time: text(2)?, are_cells: false });
        let spell = |cells: &[Option<&[u8]>]| {
            let cells = cells.iter().map(|cell| {
                cell.map_or("NULL".into(), |bytes| String::from_utf8_lossy(bytes).escape_debug().to_string())
            });
            cells.collect::<Vec<_>>().join(", ")
        };
        let number = intake.read + 1;
        let place = || {
            if key.is_empty() {
                format!("row {number}")
            } else {
                format!("row with {} = {}", table.key.join(", "), spell(key))
            }
        };
        intake.progress.show(|| format!("Read {number} rows"));
        intake.take(values(), || (place(), spell(cells)))
    };
    table.read(&database, &wanted, take).await
}
