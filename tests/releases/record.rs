//! Records a release's folder from the program that `TEST_LIKESTREAM` names; see `docs/testing.md`.

use std::fmt::Write;
use std::path::Path;

use serde_json::{Value, json};
use sqlx::Row;

use super::{EXPORTS, catch_up, open, send};
use crate::harness::*;

const LIKERS: &str = "/v1/like/targets/17/actors";
const FRIENDS: &str = "/v1/like/targets/17/actors?among=follow:ann";

pub async fn record(release: &Path) {
    std::fs::create_dir(release).expect("a release is recorded only once");
    let (before, after) = record_data(release).await;

    let stack = open(release).await;
    let api = stack.ingest_with(&[]).await;
    let before = with_replies(&api, before).await;
    let _consumer = catch_up(&stack, &api).await;
    let after = with_replies(&api, after).await;
    let calls = json!({"before_a_consumer": before, "after_the_purge": after});
    std::fs::write(release.join("calls.json"), format!("{calls:#}\n")).unwrap();
    for (format, file) in EXPORTS {
        let export = stack.run(&["export", "like", "--format", format]).await.success();
        std::fs::write(release.join(file), export).unwrap();
    }
}

/// Saves both servers with entries and a purge waiting. Gives the calls to make before a consumer runs, and after.
async fn record_data(release: &Path) -> (Vec<Value>, Vec<Value>) {
    let stack = Stack::on(Topology::Single, &[("CHANGES_RETENTION", "365d"), ("CACHE_TTL", "365d")]).await;
    let (api, consumer) = stack.both().await;
    stack.import("old,17,2019-05-06T07:08:09.123456Z\nolder,17,2018-01-01\n", &[]).await.success();
    for actor in ["ann", "bo", "gone", "=1+1", "é 👍", "a,\"b\"", "007"] {
        api.events([("like", actor, "17"), ("like", actor, "18")]).await;
        if actor != "ann" {
            api.events([("follow", "ann", actor)]).await;
        }
    }
    stack.cache.append(&stack.cache.streams().await[0], b"not an entry").await;
    stack.flushed().await;
    let likers = api.page(LIKERS, 2, None).await.1.unwrap();
    let friends = api.page(FRIENDS, 2, None).await.1.unwrap();
    let mut feed = Reader::default();
    feed.read(&api, "limit=3").await;

    consumer.stop().await;
    api.events([("like", "waiting", "17"), ("unlike", "bo", "17"), ("like", "gone", "19")]).await;
    api.events([("unlike", "ann", "18"), ("like", "ann", "18"), ("follow", "bo", "ann")]).await;
    let purge = api.start_purge(&[["like", "actor", "gone"], ["follow", "target", "gone"]]).await;
    api.like("gone", "after the purge").await;
    stack.snapshot_redis().await;
    std::fs::copy(stack.redis.nodes[0].snapshot_file(), release.join("redis.rdb")).unwrap();
    std::fs::write(release.join("database.sql"), dump(&stack.db).await).unwrap();

    let get = |path: &str| json!({"request": format!("GET {path}")});
    let post = |path: &str, body: Value| json!({"request": format!("POST {path}"), "body": body});
    let before = vec![get(&feed.path("limit=5")), get(&purge), get("/v1/status/dead-letters")];
    let after = vec![
        get(&purge),
        get("/v1/purges"),
        get(LIKERS),
        get(&format!("{LIKERS}?limit=3&cursor={likers}")),
        get(&format!("{FRIENDS}&limit=2&cursor={friends}")),
        get("/v1/like/actors/gone/targets"),
        get("/v1/like/targets/17"),
        get("/v1/follow/actors/ann"),
        get("/v1/like/actors/ann/targets/18"),
        post("/v1/follow/lookup", json!({"actor": "ann", "targets": ["bo", "gone", 7], "reverse": true})),
        json!({"request": "PUT /v1/like/actors/waiting/targets/17?durability=committed"}),
        json!({"request": "DELETE /v1/like/actors/old/targets/17"}),
        post("/v1/events", json!({"events": [{"type": "unlike", "actor": "007", "target": 18}]})),
        json!({"request": "PUT /v1/follow/actors/ann/targets/ann"}),
        get("/v1/vote/targets/17"),
        get(&format!("/v1/like/targets/18/actors?cursor={likers}")),
    ];
    (before, after)
}

async fn with_replies(api: &Api, mut calls: Vec<Value>) -> Vec<Value> {
    for call in &mut calls {
        let reply = send(api, call).await;
        call["status"] = reply.status.into();
        call["reply"] = reply.json();
        // An error's words are for people, and may change.
        call["reply"].as_object_mut().unwrap().remove("detail");
    }
    calls
}

/// Statements that MySQL and MariaDB both take.
async fn dump(db: &Database) -> String {
    let mut dump = String::new();
    for table in db.our_tables().await {
        writeln!(dump, "{};", db.rows(&format!("SHOW CREATE TABLE {table}")).await[0][1]).unwrap();
        let literal = |column: &Vec<String>| match &*column[1] {
            kind if kind.contains("blob") => format!("CONCAT('0x', HEX(`{}`))", column[0]),
            _ => format!("QUOTE(`{}`)", column[0]),
        };
        let literals: Vec<String> =
            db.rows(&format!("SHOW COLUMNS FROM {table}")).await.iter().map(literal).collect();
        for row in db.raw_rows(&format!("SELECT {} FROM {table}", literals.join(", "))).await {
            let values: Vec<String> = (0..row.len()).map(|index| row.get_unchecked(index)).collect();
            writeln!(dump, "INSERT INTO {table} VALUES ({});", values.join(", ")).unwrap();
        }
    }
    dump
}
