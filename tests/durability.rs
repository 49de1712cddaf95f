//! `durability=committed`.

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_committed_write_wakes_a_consumer_and_is_in_mysql_when_it_is_answered() {
    let stack = Stack::new(&[("FLUSH_INTERVAL", "2m")]).await;
    let (api, _consumer) = stack.both().await;
    api.like_committed("ann", "17").await.ok();
    assert_eq!(stack.db.edges().await, ["like ann 17"]);
    api.delete(&format!("{}?durability=committed", edge_path("like", "ann", "17"))).await.ok();
    assert_eq!(stack.db.edge_count().await, 0);

    let events: Vec<_> =
        (0..100).map(|actor| json!({"type": "like", "actor": actor, "target": 17})).collect();
    api.post("/v1/events?durability=committed", json!({ "events": events })).await.ok();
    assert_eq!(stack.db.edge_count().await, 100);
}

#[tokio::test]
async fn concurrent_committed_writes_share_commits() {
    let stack = Stack::new(&[("FLUSH_INTERVAL", "2m")]).await;
    let api = stack.ingest_alone().await;
    let (proxy, url) = stack.mysql_proxy().await;
    let consumer = stack.consumer_with(&[("MYSQL_URL", &url)]).await;
    proxy.delay(5);
    for reply in join_all(numbered("u", 100).iter().map(|actor| api.like_committed(actor, "17"))).await {
        reply.ok();
    }
    assert!(consumer.metric("likestream_commits_total").await <= 25.0);
}

#[tokio::test]
async fn a_committed_repeat_waits_for_the_write_that_it_repeats() {
    let stack = Stack::new(&[("FLUSH_INTERVAL", "2m")]).await;
    let (api, consumer) = stack.both().await;
    api.like_committed("ann", "old").await.ok();
    consumer.stop().await;
    api.like("ann", "new").await;
    api.like_committed("ann", "old").await.ok();
    api.like_committed("ann", "new").await.problem(503, "not_committed_yet");

    api.unlike("ann", "old").await;
    let _consumer = stack.consumer().await;
    let repeat = api.delete(&format!("{}?durability=committed", edge_path("like", "ann", "old"))).await;
    assert_eq!(repeat.ok()["changed"], false);
    assert_eq!(stack.db.edges().await, ["like ann new"]);
}

#[tokio::test]
async fn a_checkpoint_of_a_later_generation_does_not_vouch_for_a_lost_write() {
    let stack = Stack::new(&[]).await;
    let other = stack.ingest_alone().await;
    let (proxy, url) = stack.redis_proxy().await;
    let api = stack.ingest_with(&[("REDIS_URL", &url)]).await;
    other.unlike("ann", "lost").await;
    let mut written = proxy.trap(points::script_on_target("lost"), Hold::Reply);
    let (reply, _consumer) = tokio::join!(api.like_committed("ann", "lost"), async {
        written.sprung().await;
        stack.cache.call::<()>(&["FLUSHALL"]).await;
        let consumer = stack.consumer().await;
        other.like_committed("ann", "later").await.ok();
        written.release();
        consumer
    });
    reply.problem(503, "unavailable");
    assert_eq!(stack.db.edges().await, ["like ann later"]);
}
