//! What each release stored, and what it answered, held against today's code. Each folder here is one release.

mod record;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases");
const EXPORTS: [(&str, &str); 2] = [("csv", "export.csv"), ("jsonl", "export.jsonl")];

#[tokio::test]
async fn every_release_opens_whole_and_is_answered_as_it_was() {
    if let Ok(name) = std::env::var("RECORD_RELEASE") {
        record::record(&Path::new(FOLDER).join(name)).await;
    }
    let entries = std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        check(&release).await;
    }
}

async fn check(release: &Path) {
    let text = |name: &str| std::fs::read_to_string(release.join(name)).unwrap();
    let calls: Value = serde_json::from_str(&text("calls.json")).unwrap();
    let stack = open(release).await;
    assert!(stack.cache.backlog().await > 0);
    let api = stack.ingest_with(&[]).await;
    // A consumer would prune the recorded changes once they are old enough.
    check_calls(&api, &calls["before_a_consumer"]).await;
    let _consumer = catch_up(&stack, &api).await;
    check_calls(&api, &calls["after_the_purge"]).await;

    stack.run(&["drain"]).await.success();
    stack.run(&["verify"]).await.success();
    let mut likes = stack.db.timed_edges().await;
    likes.retain(|edge| edge[0] == "like");
    for (format, file) in EXPORTS {
        assert_eq!(stack.run(&["export", "like", "--format", format]).await.success(), text(file));
        let empty = Stack::new(&[]).await;
        empty.import(text(file), &[]).await.success();
        assert_eq!(empty.db.timed_edges().await, likes, "{file}");
    }
}

/// Servers with the release's data, upgraded as the runbook says.
async fn open(release: &Path) -> Stack {
    let mut stack = Stack::build(Topology::Single, &[], false).await;
    stack.db.execute(&std::fs::read_to_string(release.join("database.sql")).unwrap()).await;
    std::fs::copy(release.join("redis.rdb"), stack.redis.nodes[0].snapshot_file()).unwrap();
    stack.restart_redis_from_snapshot().await;
    stack.migrated().await
}

/// Starts a consumer, and waits until it has committed the entries and run the purge.
async fn catch_up(stack: &Stack, api: &Api) -> Service {
    let consumer = stack.consumer().await;
    api.ready().await;
    let running = "SELECT COUNT(*) FROM likestream_jobs WHERE finished_at IS NULL";
    eventually("the purge is done", async || stack.db.number(running).await == 0).await;
    stack.flushed().await;
    consumer
}

async fn send(api: &Api, call: &Value) -> Reply {
    let (method, path) = call["request"].as_str().unwrap().split_once(' ').unwrap();
    let request = api.request(method.parse().unwrap(), path);
    Reply::of(if call["body"].is_null() { request } else { request.json(&call["body"]) }).await
}

async fn check_calls(api: &Api, calls: &Value) {
    for call in calls.as_array().unwrap() {
        let reply = send(api, call).await;
        let is_kept = call["status"] == reply.status && is_within(&call["reply"], &reply.json());
        assert!(is_kept, "{call}\nis now answered with {} {}", reply.status, reply.text);
    }
}

/// A later release may add fields to an object, and nothing else.
fn is_within(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            then.iter().all(|(name, then)| now.get(name).is_some_and(|now| is_within(then, now)))
        }
        (Value::Array(then), Value::Array(now)) => {
            then.len() == now.len() && then.iter().zip(now).all(|(then, now)| is_within(then, now))
        }
        _ => then == now,
    }
}
