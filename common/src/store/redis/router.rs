//! Which server a command goes to, through failovers and slot moves.
//!
//! The crate's cluster client sends a command again when its outcome is unknown, which a write must
//! never be. Here one is repeated only after a refusal that proves that nothing ran.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use rand::seq::IteratorRandom;
use redis::{Cmd, FromRedisValue, RedisResult};
use tokio::sync::Notify;

use super::connection::Connection;
use super::discovery::{Layout, ask_cluster, ask_sentinels, unexpected};
use super::target::{Address, Mode, Target};
use crate::{Outage, StoreError, StoreResult};

/// How long a deposed primary that still answers can go unnoticed.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
const SHORTEST_REFRESH_INTERVAL: Duration = Duration::from_millis(50);
const NODES_ASKED: usize = 3;
const MAX_REDIRECTIONS: usize = 2;

pub(super) struct Nodes {
    pub target: Target,
    timeout: Duration,
    known: Mutex<Known>,
    refresh_wanted: Arc<Notify>,
    outage: Outage,
    pub has_met_slot_move: AtomicBool,
}

#[derive(Default)]
struct Known {
    routes: Vec<(RangeInclusive<u16>, Arc<Connection>)>,
    /// The seeds, and a cluster's members.
    connections: HashMap<Address, Arc<Connection>>,
}

impl Nodes {
    pub fn new(target: Target, timeout: Duration) -> Arc<Self> {
        let (known, refresh_wanted) = (Mutex::default(), Arc::<Notify>::default());
        let nodes = Arc::new(Self {
            target,
            timeout,
            known,
            refresh_wanted,
            outage: Outage::new("redis"),
            has_met_slot_move: false.into(),
        });
        if nodes.target.mode != Mode::Single {
            tokio::spawn(keep_fresh(Arc::downgrade(&nodes), nodes.refresh_wanted.clone()));
        }
        nodes
    }

    pub fn primary_of(&self, slot: u16) -> RedisResult<Arc<Connection>> {
        let primary =
            self.known().routes.iter().find(|(slots, _)| slots.contains(&slot)).map(|(_, node)| node.clone());
        primary.ok_or_else(|| unexpected("no node of the cluster serves one of our slots"))
    }

    pub async fn send<T: FromRedisValue>(&self, slot: u16, command: &Cmd) -> RedisResult<T> {
        let mut redirections = 0..MAX_REDIRECTIONS;
        loop {
            let node = self.primary_of(slot)?;
            let error = match node.send(command).await {
                Err(error) if error.code() != Some("CLOSED") => error,
                reply => return reply,
            };
            self.refresh_wanted.notify_one();
            match (error.code(), error.redirect_node(), redirections.next()) {
                (Some("MOVED"), Some((address, _)), Some(_)) if self.target.mode == Mode::Cluster => {
                    self.redirect(slot, address, &node.address)?;
                }
                // This is how managed services fail over: the same name now leads to another server.
                (Some("READONLY"), _, Some(0)) => self.refresh().await?,
                _ => return Err(error),
            }
        }
    }

    pub async fn query<T: FromRedisValue>(&self, slot: u16, command: &Cmd) -> StoreResult<T> {
        self.judge(self.send(slot, command).await)
    }

    /// Tells refusals from failures, and keeps the log of outages.
    pub fn judge<T>(&self, reply: RedisResult<T>) -> StoreResult<T> {
        let error = match reply {
            Ok(value) => {
                self.outage.succeeded();
                return Ok(value);
            }
            Err(error) => error,
        };
        self.has_met_slot_move.fetch_or(matches!(error.code(), Some("TRYAGAIN" | "ASK")), Relaxed);
        match error.code() {
            Some("CLOSED") => {
                self.outage.succeeded();
                Err(StoreError::Closed)
            }
            Some("OOM") => Err(StoreError::Full),
            // Nothing ran, and it will pass. `ASK` is not followed: half of a moving slot is of no use.
            Some("TRYAGAIN" | "ASK" | "MOVED" | "CLUSTERDOWN" | "READONLY" | "LOADING" | "MASTERDOWN") => {
                self.outage.failed(&error);
                Err(StoreError::Closed)
            }
            _ => {
                self.outage.failed(&error);
                Err(StoreError::Redis(error.to_string()))
            }
        }
    }

    pub async fn refresh(&self) -> RedisResult<()> {
        let seeds = &self.target.seeds;
        let seeds: Vec<Arc<Connection>> =
            seeds.iter().map(|seed| self.connection(seed)).collect::<Result<_, _>>()?;
        let layout = match &self.target.mode {
            Mode::Single => Layout::of_one(seeds[0].address.clone()),
            Mode::Sentinel { name } => ask_sentinels(&seeds, name).await?,
            Mode::Cluster => {
                // All the seeds at first, since most of them may be gone.
                let asked = if self.known().routes.is_empty() { seeds.len() } else { NODES_ASKED };
                let nodes = self.known().connections.values().cloned().sample(&mut rand::rng(), asked);
                ask_cluster(&nodes).await?
            }
        };
        for member in &layout.members {
            self.connection(member)?;
        }
        let routes =
            layout.primaries.iter().map(|(slots, address)| Ok((slots.clone(), self.connection(address)?)));
        let routes: Vec<_> = routes.collect::<RedisResult<_>>()?;
        let mut known = self.known();
        known.connections.retain(|address, _| {
            let is_primary = || layout.primaries.iter().any(|(_, primary)| primary == address);
            self.target.seeds.contains(address) || layout.members.contains(address) || is_primary()
        });
        known.routes = routes;
        Ok(())
    }

    /// Until the next refresh, which was asked for.
    fn redirect(&self, slot: u16, address: &str, from: &Address) -> RedisResult<()> {
        let parts = address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = parts.ok_or_else(|| unexpected("MOVED names no port"))?;
        let node =
            self.connection(&Address { host: if host.is_empty() { &from.host } else { host }.into(), port })?;
        let mut known = self.known();
        known.routes.retain(|(slots, _)| *slots != (slot..=slot));
        known.routes.insert(0, (slot..=slot, node));
        Ok(())
    }

    fn connection(&self, address: &Address) -> RedisResult<Arc<Connection>> {
        let mut known = self.known();
        if let Some(connection) = known.connections.get(address) {
            return Ok(connection.clone());
        }
        let is_sentinel =
            matches!(self.target.mode, Mode::Sentinel { .. }) && self.target.seeds.contains(address);
        let connection = Arc::new(Connection::new(
            address.clone(),
            self.target.client(address, is_sentinel)?,
            self.timeout,
        ));
        known.connections.insert(address.clone(), connection.clone());
        Ok(connection)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn keep_fresh(nodes: Weak<Nodes>, wanted: Arc<Notify>) {
    loop {
        tokio::time::sleep(SHORTEST_REFRESH_INTERVAL).await;
        let _ = tokio::time::timeout(REFRESH_INTERVAL, wanted.notified()).await;
        let Some(nodes) = nodes.upgrade() else { return };
        // The last known primaries go on serving while nobody can tell us of others.
        if let Err(error) = nodes.refresh().await {
            tracing::debug!(%error, "cannot learn which Redis servers are the primaries");
        }
    }
}
