//! How a script is put together and called.

use std::sync::OnceLock;

use futures_util::future::try_join_all;
use redis::{Cmd, FromRedisValue};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Redis, Scope};

use crate::settings::CacheSettings;
use crate::{StoreError, StoreResult};

pub(super) struct Script {
    source: &'static str,
    hash: OnceLock<String>,
}

impl Script {
    pub const fn new(source: &'static str) -> Self {
        Self { source, hash: OnceLock::new() }
    }

    fn hash(&self) -> &str {
        self.hash.get_or_init(|| redis::Script::new(self.source).get_hash().into())
    }
}

/// Joins a script's file with the helper files that it uses.
///
/// The first line matters. Without one, Redis stops checking memory after a script's first write.
/// With one, a full Redis refuses the script whole, unless it is `allow-oom`. Only the write script
/// is not: the others free memory or add only what can be evicted.
macro_rules! script {
    ($file:literal $(, $helper:literal)*) => {
        $crate::redis::script::script!(first_line: "#!lua flags=allow-oom", $file $(, $helper)*)
    };
    (first_line: $first_line:literal, $file:literal $(, $helper:literal)*) => {
        $crate::redis::script::Script::new(concat!(
            $first_line, "\n",
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store/redis/partitions.lua")),
            $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/", $helper, ".lua")),)*
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/", $file, ".lua")),
        ))
    };
}
pub(super) use script;

/// The cache's settings as scripts read them.
#[derive(Serialize)]
pub(super) struct CacheInput {
    cap: u32,
    ttl_ms: u64,
}

impl From<CacheSettings> for CacheInput {
    fn from(settings: CacheSettings) -> Self {
        Self { cap: settings.set_cap, ttl_ms: settings.cache_ttl.as_millis() as u64 }
    }
}

/// One value of a flat list. A nested list costs Lua a table, and a rehash each time that it doubles.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Cell<'a> {
    Number(i64),
    Flag(bool),
    Text(&'a str),
    Name(String),
}

pub(super) fn pack(input: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(input).expect("script inputs are plain data")
}

pub(super) fn unpack<T: DeserializeOwned>(reply: &[u8]) -> StoreResult<T> {
    rmp_serde::from_slice(reply).map_err(|error| StoreError::Redis(format!("unexpected reply: {error}")))
}

impl Redis {
    /// Calls a script that answers in MessagePack.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        scope: Scope,
        script: &Script,
        input: impl Serialize,
    ) -> StoreResult<T> {
        let command = self.command(scope, script, &input);
        unpack(&self.run::<Vec<u8>>(scope, script, &command).await?)
    }

    /// Calls a script in every scope at once.
    pub(super) async fn call_everywhere<T: DeserializeOwned>(
        &self,
        script: &Script,
        input: impl Serialize,
    ) -> StoreResult<Vec<T>> {
        try_join_all(self.scopes().map(|scope| self.call(scope, script, &input))).await
    }

    pub(super) fn command(&self, scope: Scope, script: &Script, input: &impl Serialize) -> Cmd {
        let reach = &self.reaches[scope.index()];
        let mut command = redis::cmd("EVALSHA");
        command.arg(script.hash()).arg(2).arg(&reach.declared_keys).arg(&reach.argument).arg(pack(input));
        command
    }

    pub(super) async fn run<T: FromRedisValue>(
        &self,
        scope: Scope,
        script: &Script,
        command: &Cmd,
    ) -> StoreResult<T> {
        let slot = self.slot(scope);
        let mut reply = self.nodes.send(slot, command).await;
        // NOSCRIPT proves that nothing ran, so even a write may be sent again.
        if reply.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            self.nodes.query::<String>(slot, redis::cmd("SCRIPT").arg("LOAD").arg(script.source)).await?;
            reply = self.nodes.send(slot, command).await;
        }
        self.nodes.judge(reply)
    }
}
