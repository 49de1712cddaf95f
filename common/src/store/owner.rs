//! Which database a prefix belongs to. The key holds its id and, for `status`, its number of partitions.

use std::time::Duration;

use super::Redis;
use super::keys::slot_of;
use crate::mysql::Identity;
use crate::settings::ServerSettings;
use crate::{Partitions, StoreError, StoreResult};

impl Redis {
    /// Refuses a prefix that belongs to another database. With `claim`, a free one becomes ours.
    pub async fn check_owner(&self, claim: bool) -> StoreResult<()> {
        let (key, ours) = (self.keys.owner(), format!("{} {}", self.database_id, self.partitions().count()));
        // GET first, because a full Redis refuses even a SET that would change nothing.
        let mut owner = self.owner().await?;
        if claim && owner.as_ref().is_none_or(|owner| owner.starts_with(&self.database_id) && *owner != ours)
        {
            let mut set = redis::cmd("SET");
            set.arg(&key).arg(&ours).arg(if owner.is_none() { "NX" } else { "XX" }).arg("GET");
            owner = match self.nodes.query(slot_of(&key), &set).await {
                Err(StoreError::Full) => None,
                reply => reply?,
            };
        }
        if owner.is_some_and(|owner| !owner.starts_with(&self.database_id)) {
            return Err(self.foreign_prefix());
        }
        Ok(())
    }

    pub(crate) async fn by_its_own_record(settings: &ServerSettings, timeout: Duration) -> Option<Self> {
        let unknown = Identity { database_id: String::new(), partitions: Partitions::DEFAULT };
        let redis = Self::new(settings, &unknown, timeout).ok()?;
        redis.greet().await.ok()?;
        let owner = redis.owner().await.ok()??;
        let (database_id, partitions) = owner.split_once(' ')?;
        let identity = Identity {
            database_id: database_id.into(),
            partitions: Partitions::new(partitions.parse().ok()?)?,
        };
        Some(Self::on(redis.nodes, &settings.prefix, &identity))
    }

    pub fn foreign_prefix(&self) -> StoreError {
        StoreError::Setup(format!(
            "the prefix `{0}` in Redis at {1} belongs to another MySQL database; set another LIKESTREAM_PREFIX, \
             or delete the keys `{0}:*` if that database is gone",
            self.prefix(),
            self.nodes.target.describe()
        ))
    }

    pub fn database_id(&self) -> &str {
        &self.database_id
    }

    pub fn prefix(&self) -> &str {
        self.keys.prefix()
    }

    async fn owner(&self) -> StoreResult<Option<String>> {
        let key = self.keys.owner();
        self.nodes.query(slot_of(&key), redis::cmd("GET").arg(&key)).await
    }
}
