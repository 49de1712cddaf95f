//! Commands that an ACL from an earlier release lacks. A script that met one would stop half-way.

use std::collections::BTreeSet;

use super::{Redis, Script};
use crate::model::{StoreError, StoreResult};

type Commands = &'static [&'static [&'static str]];

static DENIED: Script<Commands, Vec<String>> = Script::new(include_str!("acl.lua"), &[]);

/// Each with the arguments that follow its key.
const ADDED_SINCE_FIRST_RELEASE: Commands = &[&["incrby", "1"]];

impl Redis {
    pub async fn missing_permissions(&self) -> StoreResult<Option<String>> {
        let mut denied = BTreeSet::new();
        for scope in self.scopes() {
            match DENIED.call(self, scope, &ADDED_SINCE_FIRST_RELEASE).await {
                // A slot that is on the move must not stop a start. Its server's other slots answer for it.
                Err(StoreError::RedisMoving(_)) => {}
                reply => denied.extend(reply?),
            }
        }
        let grants: String = denied.iter().map(|command| format!(" +{command}")).collect();
        let user = self.router.url.user();
        Ok((!denied.is_empty()).then(|| {
            format!(
                "the Redis user lacks a permission; run this on every Redis server, replicas too: \
                 ACL SETUSER {user}{grants}"
            )
        }))
    }
}
