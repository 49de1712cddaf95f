//! Random writes, reads, flushes and evictions, against a plain map of edges.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::harness::*;

const RELATIONS: [&str; 2] = ["like", "save"];
/// Byte order and the order of most locales differ on these.
const IDS: [&str; 12] = ["a", "B", "a b", "ab", "é", "z", "7", "07", "10", "👍", "_", "Z"];
const SEEDED_AT: &str = "2020-01-01T00:00:00.000000Z";

type Key = (&'static str, &'static str, &'static str);

struct World {
    stack: Stack,
    apis: [Service; 2],
    _consumer: Service,
    random: StdRng,
    edges: BTreeMap<Key, String>,
}

impl World {
    /// Nothing is flushed but by `drain`, so flushed and unflushed changes mix. A third of the edges
    /// exist from the start, all with one time.
    async fn new() -> Self {
        let mut random = seeded();
        let cap = random.random_range(1..=4).to_string();
        let settings = [
            ("SET_CAP", &*cap),
            ("RELATIONS", "like,save"),
            ("FLUSH_INTERVAL", "1h"),
            ("RELEASE_DELAY", "5ms"),
        ];
        let stack = Stack::new(&settings).await;
        let mut edges = BTreeMap::new();
        for relation in RELATIONS {
            let all = IDS.iter().flat_map(|&actor| IDS.map(|target| (actor, target)));
            let pairs: Vec<_> = all.filter(|_| random.random_bool(0.35)).collect();
            edges.extend(
                pairs.iter().map(|&(actor, target)| ((relation, actor, target), SEEDED_AT.to_owned())),
            );
            stack.db.seed(relation, pairs).await;
        }
        let (first, _consumer) = stack.both().await;
        Self { apis: [first, stack.ingest_with(&[]).await], stack, _consumer, random, edges }
    }

    fn api(&mut self) -> Api {
        self.apis.choose(&mut self.random).unwrap().api.clone()
    }

    fn key(&mut self) -> Key {
        let mut pick = |choices: &[&'static str]| *choices.choose(&mut self.random).unwrap();
        (pick(&RELATIONS), pick(&IDS), pick(&IDS))
    }

    /// Times and peers, newest first.
    fn list(&self, relation: &str, role: &str, id: &str) -> Vec<(String, String)> {
        let peer = |&(its_relation, actor, target): &Key| {
            let (own, peer) = if role == "actor" { (actor, target) } else { (target, actor) };
            (its_relation == relation && own == id).then_some(peer)
        };
        let mut list: Vec<_> =
            self.edges.iter().filter_map(|(key, time)| Some((time.clone(), peer(key)?.to_owned()))).collect();
        list.sort_by(|left, right| right.cmp(left));
        list
    }

    fn apply(&mut self, key: Key, linked: bool, result: &Value) {
        let before = if linked { self.edges.get(&key).cloned() } else { self.edges.remove(&key) };
        if linked {
            self.edges.entry(key).or_insert_with(|| result["created_at"].as_str().unwrap().into());
        }
        let expected = json!({
            "linked": linked, "changed": before.is_some() != linked, "created_at": self.edges.get(&key),
            "actor_count": self.list(key.0, "actor", key.1).len(), "target_count": self.list(key.0, "target", key.2).len(),
        });
        assert_eq!(result, &expected, "{key:?}");
    }

    async fn write(&mut self, key: Key) {
        let (api, linked, path) = (self.api(), self.random.random(), edge_path(key.0, key.1, key.2));
        let reply = if linked { api.put(&path).await } else { api.delete(&path).await };
        self.apply(key, linked, &reply.ok());
    }

    /// One actor's, since only then is the order of a batch fixed.
    async fn write_batch(&mut self) {
        let actor = self.key().1;
        let events: Vec<(Key, bool)> = (0..8)
            .map(|_| (self.key(), self.random.random()))
            .map(|(key, linked)| ((key.0, actor, key.2), linked))
            .collect();
        let types: Vec<String> = events
            .iter()
            .map(|(key, linked)| format!("{}{}", if *linked { "" } else { "un" }, key.0))
            .collect();
        let results = self
            .api()
            .events(events.iter().zip(&types).map(|((key, _), kind)| (kind.as_str(), key.1, key.2)))
            .await;
        for ((key, linked), result) in events.into_iter().zip(&results) {
            self.apply(key, linked, result);
        }
    }

    async fn disturb(&mut self) {
        match self.random.random_range(0..5) {
            0 => drop(self.stack.run(&["drain"]).await.success()),
            1 => {
                self.stack.run(&["drain"]).await.success();
                eventually("all nodes are released", async || self.stack.cache.pinned().await == 0).await;
            }
            _ => drop(self.stack.cache.evict(self.random.random(), self.random.random()).await),
        }
    }

    async fn read(&mut self) {
        let (api, key @ (relation, actor, target)) = (self.api(), self.key());
        match self.random.random_range(0..4) {
            0 => {
                let time = self.edges.get(&key);
                assert_eq!(
                    api.get(&edge_path(relation, actor, target)).await.ok(),
                    json!({"linked": time.is_some(), "created_at": time})
                );
            }
            1 => assert_eq!(
                api.count(relation, "actor", actor).await,
                self.list(relation, "actor", actor).len() as i64
            ),
            2 => {
                let targets: Vec<&str> = (0..5).map(|_| self.key().2).collect();
                let result = |&target: &&'static str| {
                    json!({
                        "id": target, "count": self.list(relation, "target", target).len(),
                        "linked": self.edges.contains_key(&(relation, actor, target)),
                        "linked_back": self.edges.contains_key(&(relation, target, actor)),
                    })
                };
                let lookup = json!({"actor": actor, "targets": targets, "reverse": true});
                let expected = json!({"targets": targets.iter().map(result).collect::<Vec<_>>()});
                assert_eq!(api.post(&format!("/v1/{relation}/lookup"), lookup).await.ok(), expected);
            }
            _ => {
                let (role, path) = self.some_list(relation, actor);
                assert_eq!(
                    api.walk(&path, self.random.random_range(1..8)).await,
                    self.list(relation, role, actor),
                    "{path}"
                );
            }
        }
    }

    fn some_list(&mut self, relation: &str, id: &str) -> (&'static str, String) {
        let (role, peers) = if self.random.random() { ("actor", "targets") } else { ("target", "actors") };
        (role, format!("/v1/{relation}/{role}s/{}/{peers}", encode(id)))
    }

    async fn assert_mysql_agrees(&self) {
        self.stack.run(&["drain"]).await.success();
        let rows =
            self.edges.iter().map(|(key, time)| [key.0, key.1, key.2, time].map(String::from).to_vec());
        assert_eq!(self.stack.db.timed_edges().await, rows.collect::<Vec<_>>());
        self.stack.db.assert_counts_are_exact().await;
        self.stack.run(&["verify"]).await.success();
    }
}

#[tokio::test]
async fn every_reply_equals_that_of_a_plain_model() {
    let mut world = World::new().await;
    for _ in 0..number_from_environment("TEST_STEPS").unwrap_or(1500) {
        let key = world.key();
        match world.random.random_range(0..20) {
            0..6 => world.write(key).await,
            6 => world.write_batch().await,
            7..9 => world.disturb().await,
            _ => world.read().await,
        }
    }
    world.assert_mysql_agrees().await;
}

#[tokio::test]
async fn an_edge_that_exists_throughout_a_walk_appears_exactly_once_and_in_order() {
    let mut world = World::new().await;
    for _ in 0..number_from_environment("TEST_STEPS").unwrap_or(1500) / 15 {
        let (relation, id, _) = world.key();
        let (role, path) = world.some_list(relation, id);
        let before = world.list(relation, role, id);
        let (mut seen, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let (items, next) =
                world.api().page(&path, world.random.random_range(1..4), cursor.as_deref()).await;
            let now = world.list(relation, role, id);
            assert!(items.iter().all(|item| now.contains(item)), "{path} gave {items:?}, and holds {now:?}");
            seen.extend(items);
            cursor = next;
            if cursor.is_none() {
                break;
            }
            let peer = world.key().1;
            world.write(if role == "actor" { (relation, id, peer) } else { (relation, peer, id) }).await;
            if world.random.random_bool(0.4) {
                world.disturb().await;
            }
        }
        assert!(seen.is_sorted_by(|newer, older| newer > older), "{path} gave {seen:?}");
        let throughout = world.list(relation, role, id).into_iter().filter(|item| before.contains(item));
        let missed: Vec<_> = throughout.filter(|item| !seen.contains(item)).collect();
        assert!(missed.is_empty(), "{path} missed {missed:?}");
    }
    world.assert_mysql_agrees().await;
}
