//! Reading an application's own table or view.

use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::AssertSqlSafe;

use super::Session;
use super::session::{column, limited};
use crate::{StoreError, StoreResult};

/// A view may have to be worked out whole before its first row.
const ROW_TIMEOUT: Duration = Duration::from_hours(1);

pub struct SourceTable {
    quoted_name: String,
    pub columns: Vec<SourceColumn>,
    pub key: Vec<String>,
}

pub struct SourceColumn {
    pub name: String,
    sql_type: String,
}

impl SourceColumn {
    pub fn is_time(&self) -> bool {
        self.sql_type.starts_with("date") || self.is_timestamp()
    }

    /// Unlike a `DATETIME`, it has a zone: MySQL gives it to us in UTC.
    fn is_timestamp(&self) -> bool {
        self.sql_type.starts_with("timestamp")
    }
}

fn quote(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}

impl Session {
    /// `name` is `table` or `database.table`.
    pub async fn describe_table(&mut self, name: &str) -> StoreResult<SourceTable> {
        let parts: Vec<String> = name.splitn(2, '.').map(|part| quote(part.trim_matches('`'))).collect();
        let quoted_name = parts.join(".");
        let mut columns = Vec::new();
        for row in self.rows_unprepared(format!("SHOW COLUMNS FROM {quoted_name}")).await? {
            columns.push(SourceColumn { name: column(&row, 0)?, sql_type: column(&row, 1)? });
        }
        let key =
            self.rows_unprepared(format!("SHOW KEYS FROM {quoted_name} WHERE Key_name = 'PRIMARY'")).await?;
        let key = key.iter().map(|row| column(row, 4)).collect::<StoreResult<_>>()?;
        Ok(SourceTable { quoted_name, columns, key })
    }

    /// Calls `take` for each row of one snapshot, in key order, with the wanted columns and then the key as text.
    pub async fn read_table<E: From<StoreError>>(
        &mut self,
        table: &SourceTable,
        wanted: &[usize],
        mut take: impl FnMut(&[Option<&[u8]>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let expression = |&index: &usize| match &table.columns[index] {
            column if column.is_timestamp() => format!("CONCAT({}, 'Z')", quote(&column.name)),
            column => quote(&column.name),
        };
        let key: Vec<String> = table.key.iter().map(|name| quote(name)).collect();
        let selected: Vec<String> = wanted.iter().map(expression).chain(key.iter().cloned()).collect();
        let order = if key.is_empty() { String::new() } else { format!("ORDER BY {}", key.join(", ")) };
        let statement = format!("SELECT {} FROM {} {order}", selected.join(", "), table.quoted_name);
        self.run("SET SESSION time_zone = '+00:00'").await?;
        self.begin_long_read().await?;
        let mut rows = sqlx::raw_sql(AssertSqlSafe(statement)).fetch(&mut self.connection);
        while let Some(row) = limited(ROW_TIMEOUT, rows.try_next()).await? {
            take(&(0..selected.len()).map(|index| column(&row, index)).collect::<StoreResult<Vec<_>>>()?)?;
        }
        Ok(())
    }
}
