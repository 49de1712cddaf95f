//! At a limit the service refuses, drops nothing, drains, and accepts again.

use serde_json::json;

use crate::harness::*;

/// Likes new posts in batches until one is refused, and gives how many likes were acknowledged.
async fn fill(api: &Api, batch: usize) -> usize {
    for accepted in (0..200_000).step_by(batch) {
        let events: Vec<_> = (accepted..accepted + batch)
            .map(|id| json!({"type": "like", "actor": id, "target": id}))
            .collect();
        let reply = api.post("/v1/events", json!({ "events": events })).await;
        if reply.status != 200 {
            reply.problem(503, "backlog_full");
            return accepted;
        }
    }
    panic!("no write was refused");
}

async fn assert_drains_and_accepts_again(stack: &Stack, api: &Api, accepted: usize) {
    let _consumer = stack.consumer().await;
    stack.flushed().await;
    let kept = stack
        .db
        .number(&format!("SELECT COUNT(*) FROM likestream_edges WHERE CAST(actor AS SIGNED) < {accepted}"))
        .await;
    assert_eq!(kept, accepted as i64);
    stack.db.assert_counts_are_exact().await;
    eventually("a write is accepted", async || api.put(&edge_path("like", "ann", "17")).await.status == 200)
        .await;
}

#[tokio::test]
async fn a_full_backlog_refuses_only_changes_and_does_not_wait_for_the_flush_interval() {
    let stack = Stack::on(Topology::Single, &[("MAX_BACKLOG", "50"), ("FLUSH_INTERVAL", "1h")]).await;
    let api = stack.ingest_alone().await;
    assert_eq!(fill(&api, 1).await, 50);
    assert_eq!(stack.cache.backlog().await, 50);
    assert_contains(&stack.run(&["status"]).await.success(), "writes were just refused");
    assert_eq!(api.like("7", "7").await["changed"], false);
    assert_eq!(api.likes_of("cold").await, 0);

    let _consumer = stack.consumer().await;
    eventually("a write is accepted", async || api.put(&edge_path("like", "50", "50")).await.status == 200)
        .await;
    stack.run(&["drain"]).await.success();
    assert_eq!(stack.db.edge_count().await, 51);
}

#[tokio::test]
async fn one_stuck_partition_cannot_pin_without_bound() {
    let stack = Stack::on(Topology::Single, &[("MAX_PINNED", "300")]).await;
    let (api, consumer) = stack.both().await;
    let mut holder = stack.db.connect().await;
    sqlx::raw_sql("BEGIN; SELECT * FROM likestream_partitions WHERE id = 0 FOR UPDATE")
        .execute(&mut holder)
        .await
        .unwrap();
    let accepted = fill(&api, 10).await;
    eventually("the other partitions are committed", async || stack.cache.backlog().await < 50).await;
    assert!((300..=320).contains(&stack.cache.pinned().await));
    drop(holder);
    consumer.stop().await;
    assert_drains_and_accepts_again(&stack, &api, accepted).await;
}

#[tokio::test]
async fn writes_are_refused_while_redis_still_has_room_for_cold_reads() {
    let mut stack = Stack::new(&[]).await;
    stack.start_redis(&["--maxmemory", "16mb"]).await;
    let api = stack.ingest_alone().await;
    let accepted = fill(&api, 200).await;
    assert!(accepted > 2000, "{accepted}");
    assert!(stack.cache.info("used_memory").await < stack.cache.info("maxmemory").await * 7 / 8);
    api.post("/v1/like/lookup", json!({"actor": "cold", "targets": numbered("cold", 1000)})).await.ok();
    assert_drains_and_accepts_again(&stack, &api, accepted).await;
}

#[tokio::test]
async fn a_redis_that_is_out_of_memory_refuses_a_write_whole_and_still_drains() {
    let stack = Stack::on(Topology::Single, &[]).await;
    let api = stack.ingest_alone().await;
    api.events((0..100).map(|id| ("like", id.to_string(), id.to_string()))).await;
    // Another tenant's key, which cannot be evicted and which our estimate does not see.
    stack.cache.call::<()>(&["SETRANGE", "ballast", "100000000", "x"]).await;
    stack.cache.call::<()>(&["CONFIG", "SET", "maxmemory", "64mb"]).await;
    api.put(&edge_path("like", "1", "2")).await.problem(503, "backlog_full");
    assert_eq!(
        (api.likes_of("2").await, api.likes_of("cold").await, stack.cache.backlog().await),
        (1, 0, 100)
    );

    let consumer = stack.consumer().await;
    stack.flushed().await;
    eventually("all nodes are released", async || stack.cache.pinned().await == 0).await;
    consumer.stop().await;
    stack.cache.call::<()>(&["DEL", "ballast"]).await;
    assert_drains_and_accepts_again(&stack, &api, 100).await;
}

#[tokio::test]
async fn a_cache_that_is_full_of_evictable_keys_refuses_nothing() {
    let mut stack = Stack::new(&[]).await;
    stack.start_redis(&["--maxmemory", "8mb"]).await;
    let (api, _consumer) = stack.both().await;
    for round in 0.. {
        api.post("/v1/like/lookup", json!({"targets": numbered(&format!("{round:0>200}-"), 1000)}))
            .await
            .ok();
        if stack.cache.info("evicted_keys").await > 5000 {
            break;
        }
    }
    api.events(numbered("u", 1000).iter().map(|actor| ("like", actor, "17"))).await;
    assert_eq!(api.likes_of("17").await, 1000);
}

#[tokio::test]
async fn committed_peers_of_pinned_nodes_count_towards_the_memory_limit() {
    let mut stack = Stack::on(Topology::Single, &[("RELEASE_DELAY", "1h")]).await;
    stack.start_redis(&["--maxmemory", "12mb"]).await;
    let (api, _consumer) = stack.both().await;
    for actor in 0.. {
        let events: Vec<_> =
            (0..600).map(|post| json!({"type": "like", "actor": actor, "target": post})).collect();
        let reply = api.post("/v1/events", json!({ "events": events })).await;
        if reply.status != 200 {
            reply.problem(503, "backlog_full");
            break;
        }
        // So no entry waits when the next batch comes, and only the sets can be what is too much.
        stack.flushed().await;
    }
    assert!(stack.db.edge_count().await > 10_000);
    assert!(stack.cache.info("used_memory").await < 11 << 20);
}

#[tokio::test]
async fn lookups_cannot_fill_redis_through_sets_that_are_pinned() {
    let mut stack = Stack::on(Topology::Single, &[]).await;
    stack.start_redis(&["--maxmemory", "8mb"]).await;
    let (users, posts) = (numbered("u", 150), numbered("p", 800));
    stack.db.seed("like", users.iter().flat_map(|user| posts.iter().map(move |post| (user, post)))).await;
    let api = stack.ingest_alone().await;
    api.events(users.iter().map(|user| ("like", user, "17"))).await;
    for user in &users {
        let found = api.post("/v1/like/lookup", json!({"actor": user, "targets": ["p1", "18"]})).await.ok();
        assert_eq!([&found["targets"][0]["linked"], &found["targets"][1]["linked"]], [true, false]);
    }
    assert!(stack.cache.info("used_memory").await < 6 << 20);
    api.like("ann", "17").await;
}

#[tokio::test]
async fn each_partition_of_a_cluster_gets_its_share_of_the_backlog() {
    let stack = Stack::on(Topology::CLUSTER, &[("MAX_BACKLOG", "80")]).await;
    let api = stack.ingest_alone().await;
    api.events(numbered("p", 10).iter().map(|post| ("like", "ann", post))).await;
    api.put(&edge_path("like", "ann", "one more")).await.problem(503, "backlog_full");
    api.like("17", "in another partition").await;
}
