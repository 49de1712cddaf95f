//! Creating the schema, and checking that it is there.

use likestream_migrations::{TABLE, VERSION};

use super::Session;
use super::session::NamedLock;
use super::sql::query;
use crate::{Partitions, StoreError, StoreResult};

const MIGRATION_WAIT_MINUTES: u32 = 10;

/// What ties Redis's keys to one database.
#[derive(Clone, Debug)]
pub struct Identity {
    pub database_id: String,
    pub partitions: Partitions,
}

#[derive(Debug)]
pub struct Migrated {
    pub from_version: i64,
    pub to_version: i64,
    pub partitions: Partitions,
}

impl Session {
    pub async fn identity(&mut self) -> StoreResult<Identity> {
        let not_migrated = |what: String| StoreError::Setup(format!("{what}; run `likestream migrate`"));
        match self.schema_version().await? {
            0 => return Err(not_migrated("the database has no likestream tables".into())),
            version if version < VERSION => {
                return Err(not_migrated(format!(
                    "the schema has version {version}, and this build needs {VERSION}"
                )));
            }
            _ => {}
        }
        let Some(partitions) = Partitions::new(self.partitions().await?.len()) else {
            return Err(not_migrated("the last migration did not finish".into()));
        };
        Ok(Identity { database_id: self.database().await?.id, partitions })
    }

    /// Creates or upgrades the schema. `partitions` is used only by a database that has none yet.
    pub async fn migrate(mut self, partitions: Partitions) -> StoreResult<Migrated> {
        self.lock_for_migration().await?;
        let from_version = self.schema_version().await?;
        if self.has_migrations_table().await? {
            // What an interrupted run left behind. Its statements are safe to repeat.
            self.execute(query(format!("DELETE FROM {TABLE} WHERE NOT success"))).await?;
        }
        let migrator = likestream_migrations::migrator();
        let applied = migrator.run_direct(None, &mut self.connection, false).await;
        applied.map_err(|error| StoreError::Mysql(error.to_string()))?;

        let partitions = match Partitions::new(self.partitions().await?.len()) {
            Some(existing) => existing,
            None => self.create_rows(partitions).await?,
        };
        self.unlock(NamedLock::Migration).await?;
        self.finish();
        Ok(Migrated { from_version, to_version: VERSION.max(from_version), partitions })
    }

    async fn lock_for_migration(&mut self) -> StoreResult<()> {
        for _ in 0..MIGRATION_WAIT_MINUTES * 6 {
            if self.try_lock(NamedLock::Migration, 10).await? {
                return Ok(());
            }
        }
        Err(StoreError::Setup(format!(
            "another `likestream migrate` has run for {MIGRATION_WAIT_MINUTES} minutes; try again when it has ended"
        )))
    }

    async fn create_rows(&mut self, partitions: Partitions) -> StoreResult<Partitions> {
        self.begin().await?;
        let database = "INSERT IGNORE INTO likestream_database (singleton, id) VALUES (1, ?)";
        self.execute(sqlx::query(database).bind(format!("{:032x}", rand::random::<u128>()))).await?;
        self.insert_partitions(partitions.all()).await?;
        self.commit().await?;
        Ok(partitions)
    }

    async fn schema_version(&mut self) -> StoreResult<i64> {
        if !self.has_migrations_table().await? {
            return Ok(0);
        }
        let version: Option<i64> =
            self.value(query(format!("SELECT MAX(version) FROM {TABLE} WHERE success"))).await?;
        Ok(version.unwrap_or(0))
    }

    async fn has_migrations_table(&mut self) -> StoreResult<bool> {
        let statement = "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?";
        Ok(self.value::<i64>(sqlx::query(statement).bind(TABLE)).await? > 0)
    }
}
