//! Waking consumers before their flush interval is over.

use std::sync::Arc;
use std::time::Duration;

use redis::{AsyncConnectionConfig, RedisError};
use serde_json::json;
use tokio::sync::Notify;

use super::script::{Script, script};
use super::{Redis, Scope};
use crate::{Retry, StoreResult};

static HURRY: Script = script!("hurry");

const PING_INTERVAL: Duration = Duration::from_secs(1);

impl Redis {
    /// Asks consumers to commit all that waits now.
    pub async fn hurry(&self) -> StoreResult<()> {
        self.call_everywhere::<bool>(&HURRY, json!({ "wake_channel": self.keys.wake_channel() }))
            .await
            .map(drop)
    }

    /// Notifies `wake` whenever a partition becomes urgent. Never returns. A missed signal only costs
    /// time, because the urgency itself is stored in the partition.
    pub async fn listen_for_wakes(&self, wake: Arc<Notify>) {
        let mut retry = Retry::new(Duration::from_millis(100), Duration::from_secs(1));
        loop {
            if let Err(error) = self.listen_at_primary(wake.clone()).await {
                tracing::debug!(%error, "not listening for wake signals");
            }
            retry.wait().await;
        }
    }

    /// Ends when another server is the primary.
    async fn listen_at_primary(&self, wake: Arc<Notify>) -> Result<(), RedisError> {
        let config = AsyncConnectionConfig::new().set_push_sender(move |_| {
            wake.notify_one();
            Ok::<(), ()>(())
        });
        // A cluster passes a published message to every node.
        let node = self.nodes.primary_of(self.slot(Scope::FIRST))?;
        let mut connection = node.dial(config).await?;
        connection.subscribe(self.keys.wake_channel()).await?;
        while self.nodes.primary_of(self.slot(Scope::FIRST))?.address == node.address {
            tokio::time::sleep(PING_INTERVAL).await;
            redis::cmd("PING").exec_async(&mut connection).await?;
        }
        Ok(())
    }
}
