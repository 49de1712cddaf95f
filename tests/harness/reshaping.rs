//! Failovers and slot moves.

use nix::sys::signal::Signal;

use super::{Cache, Keeping, RedisServers, Topology, eventually};

/// A slot on its way from one primary to another.
pub struct SlotMove {
    slot: String,
    from: Cache,
    to: Cache,
    to_port: String,
    all: Cache,
}

impl RedisServers {
    pub async fn primary_indexes(&self) -> Vec<usize> {
        let mut primaries = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            primaries.extend((node.cache.says("role").await == "master").then_some(index));
        }
        primaries
    }

    pub async fn holder_of(&self, key: &str) -> usize {
        for index in self.primary_indexes().await {
            if self.nodes[index].cache.keys(key).await == [key] {
                return index;
            }
        }
        panic!("no primary holds {key}");
    }

    pub async fn replica_of(&self, primary: usize) -> usize {
        let history = self.nodes[primary].cache.says("master_replid").await;
        let mut replica = None;
        eventually("the primary has a replica", async || {
            for (index, node) in self.nodes.iter().enumerate().filter(|(index, _)| *index != primary) {
                if node.cache.says("master_replid").await == history
                    && node.cache.says("master_link_status").await == "up"
                {
                    replica = Some(index);
                }
            }
            replica.is_some()
        })
        .await;
        replica.unwrap()
    }

    /// Cuts the replica off, lets `unreplicated` happen, kills the primary, and waits until the replica
    /// has been promoted and the old primary follows it.
    pub async fn fail_over(&mut self, primary: usize, unreplicated: impl Future) {
        let replica = self.replica_of(primary).await;
        self.nodes[replica].server.process.signal(Signal::SIGSTOP);
        self.nodes[primary].cache.call::<()>(&["CLIENT", "KILL", "TYPE", "replica"]).await;
        unreplicated.await;
        self.nodes[primary].server.process.kill();
        self.nodes[replica].server.process.signal(Signal::SIGCONT);
        eventually("the replica is promoted", async || {
            self.nodes[replica].cache.says("role").await == "master"
        })
        .await;

        let port = self.nodes[replica].server.port.to_string();
        let follow: &[&str] =
            if self.topology == Topology::Sentinel { &["--replicaof", "127.0.0.1", &port] } else { &[] };
        self.nodes[primary].restart(Keeping::Everything, follow).await;
        self.replica_of(replica).await;
        self.settle().await;
    }

    /// A cluster's planned failover, which loses nothing.
    pub async fn hand_over(&self, primary: usize) {
        let replica = self.replica_of(primary).await;
        eventually("the replica is promoted", async || {
            let _ = self.nodes[replica].cache.try_call::<()>(&["CLUSTER", "FAILOVER"]).await;
            for _ in 0..100 {
                if self.nodes[replica].cache.says("role").await == "master" {
                    return true;
                }
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
            false
        })
        .await;
        self.replica_of(replica).await;
        self.settle().await;
    }

    /// Begins to move the key's slot to the next primary.
    pub async fn begin_move(&self, key: &str) -> SlotMove {
        let (from, primaries) = (self.holder_of(key).await, self.primary_indexes().await);
        let to = &self.nodes[*primaries.iter().find(|&&index| index > from).unwrap_or(&primaries[0])];
        let (from, to_port, to) =
            (self.nodes[from].cache.clone(), to.server.port.to_string(), to.cache.clone());
        let slot = from.call::<u16>(&["CLUSTER", "KEYSLOT", key]).await.to_string();
        for (node, state, other) in [(&to, "IMPORTING", &from), (&from, "MIGRATING", &to)] {
            let id: String = other.call(&["CLUSTER", "MYID"]).await;
            // After a failover it takes a moment until all know who the primaries are.
            eventually("the move begins", async || {
                node.try_call::<()>(&["CLUSTER", "SETSLOT", &slot, state, &id]).await.is_ok()
            })
            .await;
        }
        SlotMove { slot, from, to, to_port, all: self.cache() }
    }
}

impl SlotMove {
    pub async fn keys_left(&self) -> Vec<String> {
        self.from.call(&["CLUSTER", "GETKEYSINSLOT", &self.slot, "100"]).await
    }

    pub async fn carry(&self, keys: &[String]) {
        let mut migrate = redis::cmd("MIGRATE");
        self.from
            .query::<()>(
                migrate.arg(&["127.0.0.1", &self.to_port, "", "0", "30000", "REPLACE", "KEYS"]).arg(keys),
            )
            .await;
    }

    pub async fn abandon(self) {
        self.all.call_all::<()>(&["CLUSTER", "SETSLOT", &self.slot, "STABLE"]).await;
    }

    pub async fn finish(self) {
        while let keys @ [_, ..] = &self.keys_left().await[..] {
            self.carry(keys).await;
        }
        let id: String = self.to.call(&["CLUSTER", "MYID"]).await;
        let assign = ["CLUSTER", "SETSLOT", &self.slot, "NODE", &id];
        self.to.call::<()>(&assign).await;
        for primary in self.all.primaries().await {
            eventually("the move is known", async || primary.try_call::<()>(&assign).await.is_ok()).await;
        }
    }
}
