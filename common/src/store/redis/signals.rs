//! Hints between processes, which spare them a wait.

use std::time::Duration;

use redis::{AsyncConnectionConfig, RedisError};
use serde_json::json;
use tokio::sync::watch;

use super::script::{Script, script};
use super::{Redis, Scope};
use crate::{Retry, StoreResult};

static HURRY: Script = script!("commit/hurry");

const PING_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Signal {
    /// A partition should be committed before its flush interval is over.
    Urgent,
    /// An urgent partition has been committed.
    Committed,
}

impl Redis {
    /// Asks consumers to commit all that waits now.
    pub async fn hurry(&self) -> StoreResult<()> {
        self.call_everywhere::<bool>(&HURRY, json!({ "wake_channel": self.keys.channel(Signal::Urgent) }))
            .await
            .map(drop)
    }

    /// Notifies `wake` at each signal. Never returns. A missed signal only costs time, because what it
    /// tells of is stored too.
    pub async fn listen_for(&self, signal: Signal, wake: &watch::Sender<()>) {
        let mut retry = Retry::new(Duration::from_millis(100), Duration::from_secs(1));
        loop {
            if let Err(error) = self.listen_at_primary(signal, wake.clone()).await {
                tracing::debug!(%error, "not listening for wake signals");
            }
            retry.wait().await;
        }
    }

    /// Ends when another server is the primary.
    async fn listen_at_primary(&self, signal: Signal, wake: watch::Sender<()>) -> Result<(), RedisError> {
        let config = AsyncConnectionConfig::new().set_push_sender(move |_| {
            wake.send_replace(());
            Ok::<(), ()>(())
        });
        // A cluster passes a published message to every node.
        let node = self.nodes.primary_of(self.slot(Scope::FIRST))?;
        let mut connection = node.dial(config).await?;
        connection.subscribe(self.keys.channel(signal)).await?;
        while self.nodes.primary_of(self.slot(Scope::FIRST))?.address == node.address {
            tokio::time::sleep(PING_INTERVAL).await;
            redis::cmd("PING").exec_async(&mut connection).await?;
        }
        Ok(())
    }
}
