//! Whether a Redis server is fit for us. Only `INFO` is asked: managed services disable `CONFIG`.

use redis::InfoDict;

use super::Redis;
use crate::{StoreError, StoreResult};

const OLDEST_MAJOR_VERSION: u32 = 7;

#[derive(Debug)]
pub struct ServerInfo {
    version: String,
    is_cluster: bool,
    eviction_policy: String,
    /// What `maxmemory` leaves for data; `None` with no limit.
    pub usable_bytes: Option<u64>,
    pub has_append_only_file: bool,
}

impl ServerInfo {
    fn new(info: &InfoDict) -> Self {
        let number = |field| info.get::<u64>(field).unwrap_or(0);
        Self {
            version: info.get("redis_version").unwrap_or_default(),
            is_cluster: number("cluster_enabled") == 1,
            eviction_policy: info.get("maxmemory_policy").unwrap_or_default(),
            usable_bytes: (number("maxmemory") > 0)
                .then(|| number("maxmemory").saturating_sub(number("used_memory_startup"))),
            has_append_only_file: number("aof_enabled") == 1,
        }
    }

    /// Why the server cannot keep our promises, and what to change.
    pub fn unfitness(&self) -> Option<String> {
        let major: u32 = self.version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
        if major < OLDEST_MAJOR_VERSION {
            Some(format!("Redis {} is too old; upgrade to {OLDEST_MAJOR_VERSION}.0 or later", self.version))
        } else if self.is_cluster {
            Some("this Redis is a cluster node; give a single server in LIKESTREAM_REDIS_URL".into())
        } else if self.eviction_policy.starts_with("allkeys") {
            Some(format!(
                "Redis's maxmemory-policy is {}, which can evict writes before they reach MySQL; set it to volatile-lru",
                self.eviction_policy
            ))
        } else {
            None
        }
    }
}

impl Redis {
    pub async fn server_info(&self) -> StoreResult<ServerInfo> {
        Ok(ServerInfo::new(&self.connection.query(&redis::cmd("INFO")).await?))
    }

    /// The first contact, where a failure is reported to the operator and is not an outage.
    pub(crate) async fn greet(&self) -> StoreResult<ServerInfo> {
        match self.connection.send(&redis::cmd("INFO")).await {
            Ok(info) => Ok(ServerInfo::new(&info)),
            Err(error) => Err(StoreError::Setup(format!(
                "cannot use Redis at {}: {error}; start Redis 7 or later there, or correct LIKESTREAM_REDIS_URL",
                self.connection.address()
            ))),
        }
    }

    /// Refuses a prefix that belongs to another database. With `claim`, a free one becomes ours.
    pub async fn check_owner(&self, claim: bool) -> StoreResult<()> {
        let key = self.keys.owner();
        // GET first, because a full Redis refuses even a SET that would change nothing.
        let mut owner: Option<String> = self.connection.query(redis::cmd("GET").arg(&key)).await?;
        if owner.is_none() && claim {
            let mut set = redis::cmd("SET");
            owner = match self
                .connection
                .query(set.arg(&key).arg(&self.database_id).arg("NX").arg("GET"))
                .await
            {
                Err(StoreError::Full) => None,
                reply => reply?,
            };
        }
        if owner.is_some_and(|owner| owner != self.database_id) {
            return Err(self.foreign_prefix());
        }
        Ok(())
    }

    pub fn foreign_prefix(&self) -> StoreError {
        StoreError::Setup(format!(
            "the prefix `{0}` in Redis at {1} belongs to another MySQL database; set another LIKESTREAM_PREFIX, \
             or delete the keys `{0}:*` if that database is gone",
            self.keys.prefix(),
            self.connection.address()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_before_7_is_unfit() {
        let unfitness = |text| ServerInfo::new(&InfoDict::new(text)).unfitness();
        assert!(unfitness("redis_version:6.2.14\r\n").unwrap().contains("6.2.14 is too old"));
        assert_eq!(unfitness("redis_version:10.0.0\r\nmaxmemory_policy:noeviction\r\n"), None);
    }
}
