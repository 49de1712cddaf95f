//! Reading an application's own table or view.

use sqlx::AssertSqlSafe;
use sqlx::mysql::MySqlRow;

use crate::model::{StoreError, StoreResult};
use crate::store::{Database, column};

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

impl SourceTable {
    /// `name` is `table` or `database.table`.
    pub async fn describe(database: &Database, name: &str) -> StoreResult<Self> {
        let mut session = database.session().await?;
        let parts: Vec<String> = name.splitn(2, '.').map(|part| quote(part.trim_matches('`'))).collect();
        let quoted_name = parts.join(".");
        let mut columns = Vec::new();
        for row in session.rows(AssertSqlSafe(format!("SHOW COLUMNS FROM {quoted_name}"))).await? {
            columns.push(SourceColumn { name: column(&row, 0)?, sql_type: column(&row, 1)? });
        }
        let key = session
            .rows(AssertSqlSafe(format!("SHOW KEYS FROM {quoted_name} WHERE Key_name = 'PRIMARY'")))
            .await?;
        let key = key.iter().map(|row| column(row, 4)).collect::<StoreResult<_>>()?;
        Ok(Self { quoted_name, columns, key })
    }

    /// Calls `take` for each row of one snapshot, in key order, with the wanted columns and then the key as text.
    pub async fn read<E: From<StoreError>>(
        &self,
        database: &Database,
        wanted: &[usize],
        mut take: impl FnMut(&[Option<&[u8]>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let expression = |&index: &usize| match &self.columns[index] {
            column if column.is_timestamp() => format!("CONCAT({}, 'Z')", quote(&column.name)),
            column => quote(&column.name),
        };
        let key: Vec<String> = self.key.iter().map(|name| quote(name)).collect();
        let selected: Vec<String> = wanted.iter().map(expression).chain(key.iter().cloned()).collect();
        let order = if key.is_empty() { String::new() } else { format!("ORDER BY {}", key.join(", ")) };
        let statement = format!("SELECT {} FROM {} {order}", selected.join(", "), self.quoted_name);
        let mut session = database.session().await?;
        session.freeze_for_long_read().await?;
        let take_row = |row: &MySqlRow| {
            let cells: StoreResult<Vec<_>> = (0..selected.len()).map(|index| column(row, index)).collect();
            take(&cells?)
        };
        session.for_each_row(statement, take_row).await?;
        session.close().await;
        Ok(())
    }
}
