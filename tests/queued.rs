//! `durability=queued`: what callers see, and how an item keeps its order with all other work.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use crate::harness::*;

async fn consumer_that_knows_the_limits(stack: &Stack) -> Service {
    let meta = stack.cache.key("*{0of8*}:meta").await;
    eventually("ingest has told them", async || stack.cache.call(&["HEXISTS", &meta, "max_pinned"]).await)
        .await;
    stack.consumer().await
}

#[tokio::test]
async fn a_parked_write_shows_on_its_pair_at_once_and_everywhere_once_it_is_applied() {
    let stack = Stack::new(&[]).await;
    stack.db.seed("like", [("bo", "17")]).await;
    let api = stack.ingest_alone().await;
    api.park(true, "ann", "17").await;
    api.park(false, "bo", "17").await;

    let other = stack.ingest_with(&[]).await;
    let edge = other.get(&edge_path("like", "ann", "17")).await.ok();
    assert_eq!(edge, json!({"linked": true, "created_at": null}));
    assert!(!other.is_liked("bo", "17").await);
    let found = api.post("/v1/like/lookup", json!({"actor": "ann", "targets": [17, 18]})).await.ok();
    let expected =
        json!([{"id": "17", "count": 1, "linked": true}, {"id": "18", "count": 0, "linked": false}]);
    assert_eq!(found["targets"], expected);
    let status = stack.status().await;
    assert_eq!([&status["queued"], &status["backlog"]], [2, 2]);
    eventually("the gauge follows", async || api.metric("likestream_queued_writes").await == 2.0).await;

    let consumer = stack.consumer().await;
    stack.flushed().await;
    assert_eq!(stack.db.edges().await, ["like ann 17"]);
    assert_eq!(api.walk_ids("/v1/like/targets/17/actors", 10).await, ["ann"]);
    assert!(api.get(&edge_path("like", "ann", "17")).await.ok()["created_at"].is_string());
    assert_eq!(consumer.metric("likestream_queued_applied_total").await, 2.0);
    assert_eq!(api.write_queued(false, "ann", "17").await.ok()["target_count"], 0);
    assert_eq!(stack.cache.open_generation().await, Some(1), "parking looked like a lost entry");
}

#[tokio::test]
async fn a_batch_is_a_202_if_any_event_is_parked_and_a_condition_is_refused() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    api.like("ann", "17").await;
    let event = |kind, actor| json!({"type": kind, "actor": actor, "target": 17});
    let path = "/v1/events?durability=queued";
    let reply = api.post(path, json!({"events": [event("like", "bo"), event("unlike", "ann")]})).await;
    assert_eq!((reply.status, &reply.json()["results"][0]), (202, &json!({"linked": true, "queued": true})));
    assert_eq!(reply.json()["results"][1]["changed"], true);
    api.post(path, json!({"events": [event("like", "ann")]})).await.ok();

    let conditional = api.request(Method::PUT, "/v1/like/actors/cy/targets/17?durability=queued");
    let refusal = Reply::of(conditional.header("If-None-Match", "*")).await;
    assert_contains(&refusal.problem(400, "invalid_request"), "durability=queued");
    assert_eq!(stack.cache.queued().await, 1);
}

#[tokio::test]
async fn a_pair_has_one_item_which_keeps_its_place_and_remembers_the_opposite() {
    let stack = Stack::new(&[]).await;
    stack.db.seed("like", [("ann", "flipped"), ("ann", "repeated")]).await;
    let api = stack.ingest_alone().await;
    for (linked, post) in [(false, "flipped"), (true, "new"), (true, "repeated"), (true, "flipped")] {
        api.park(linked, "ann", post).await;
    }
    assert_eq!(stack.cache.queued().await, 3);
    let _consumer = stack.consumer().await;
    stack.flushed().await;
    let newest_first = api.walk("/v1/like/actors/ann/targets", 10).await;
    let ages = newest_first.iter().map(|(time, post)| (post.as_str(), time.starts_with("2020")));
    assert_eq!(ages.collect::<Vec<_>>(), [("new", false), ("flipped", false), ("repeated", true)]);
}

#[tokio::test]
async fn a_later_write_replays_the_item_first_even_if_it_is_a_repeat() {
    let stack = Stack::new(&[]).await;
    stack.db.seed("like", [("cy", "17")]).await;
    let api = stack.ingest_alone().await;
    for (linked, actor) in [(true, "ann"), (true, "bo"), (false, "cy")] {
        api.park(linked, actor, "17").await;
    }
    assert_eq!(api.unlike("ann", "17").await["changed"], true);
    assert_eq!(api.like("bo", "17").await["changed"], false);
    assert_eq!(api.like("cy", "17").await["changed"], true);
    assert_eq!((stack.cache.queued().await, api.likes_of("17").await), (0, 2));
    let _consumer = stack.consumer().await;
    stack.flushed().await;
    assert_eq!(stack.db.edges().await, ["like bo 17", "like cy 17"]);
}

#[tokio::test]
async fn a_consumer_does_nothing_for_an_item_that_went_while_it_loaded_rows() {
    let stack = Stack::on(Topology::Single, &[]).await;
    let api = stack.ingest_alone().await;
    api.park(true, "ann", "17").await;
    api.park(true, "bo", "18").await;
    let (proxy, url) = stack.mysql_proxy().await;
    let mut rows = proxy.trap(points::count_of_actor("bo"), Hold::Reply);
    let _consumer = stack.consumer_with(&[("MYSQL_URL", &url)]).await;
    rows.sprung().await;
    api.unlike("ann", "17").await;
    rows.release();
    stack.flushed().await;
    assert_eq!(stack.db.edges().await, ["like bo 18"]);
}

#[tokio::test]
async fn a_read_asks_the_queue_only_while_it_has_items() {
    let stack = Stack::on(Topology::Single, &[]).await;
    let writer = stack.ingest_alone().await;
    let (proxy, url) = stack.redis_proxy().await;
    let api = stack.ingest_with(&[("REDIS_URL", &url)]).await;
    let looks = async || proxy.count_during(points::stem_of("ann"), api.is_liked("ann", "17")).await;
    assert_eq!(looks().await, 0);
    writer.park(true, "bo", "17").await;
    assert!(looks().await > 0);
    writer.like("bo", "17").await;
    looks().await;
    assert_eq!(looks().await, 0);
}

#[tokio::test]
async fn the_queue_takes_half_of_the_backlog_and_is_applied_in_the_other() {
    let stack = Stack::on(Topology::Single, &[("MAX_BACKLOG", "40"), ("FLUSH_INTERVAL", "1h")]).await;
    let api = stack.ingest_alone().await;
    for actor in numbered("u", 20) {
        api.park(true, &actor, "17").await;
    }
    api.write_queued(true, "one more", "17").await.problem(503, "backlog_full");
    api.park(false, "u0", "17").await;
    api.events(numbered("v", 20).iter().map(|actor| ("like", actor, "18"))).await;
    api.put(&edge_path("like", "one more", "18")).await.problem(503, "backlog_full");

    let _consumer = stack.consumer().await;
    stack.run(&["drain"]).await.success();
    assert_eq!(stack.db.edge_count().await, 39);
}

#[tokio::test]
async fn the_queue_takes_half_of_the_memory_that_cannot_be_evicted() {
    let mut stack = Stack::on(Topology::Single, &[]).await;
    stack.start_redis(&["--maxmemory", "8mb"]).await;
    let api = stack.ingest_alone().await;
    for round in 0.. {
        let event =
            |number| json!({"type": "like", "actor": format!("{round:0>200}-{number}"), "target": 17});
        let events: Vec<_> = (0..500).map(event).collect();
        let reply = api.post("/v1/events?durability=queued", json!({ "events": events })).await;
        if reply.status != 202 {
            reply.problem(503, "backlog_full");
            break;
        }
    }
    api.like("ann", "17").await;
    let accepted = stack.cache.backlog().await;
    let _consumer = stack.consumer().await;
    stack.flushed().await;
    assert_eq!(stack.db.edge_count().await, accepted);
}

#[tokio::test]
async fn batches_leave_the_last_of_the_queue_to_single_writes() {
    let stack = Stack::on(Topology::Single, &[("MAX_BACKLOG", "200")]).await;
    let api = stack.ingest_alone().await;
    let event = |actor| json!({"type": "like", "actor": actor, "target": 17});
    let events: Vec<_> = numbered("u", 100).into_iter().map(event).collect();
    api.post("/v1/events?durability=queued", json!({ "events": events })).await.problem(503, "backlog_full");
    assert_eq!(stack.cache.queued().await, 90);
    api.park(true, "ann", "17").await;
}

#[tokio::test]
async fn the_queue_is_applied_in_a_redis_that_is_full() {
    let stack = Stack::on(Topology::Single, &[]).await;
    let api = stack.ingest_alone().await;
    for actor in numbered("u", 150) {
        api.park(true, &actor, "17").await;
    }
    stack.cache.call::<()>(&["SETRANGE", "the application's", "20000000", "x"]).await;
    stack.cache.call::<()>(&["CONFIG", "SET", "maxmemory", "16mb"]).await;
    api.write_queued(true, "ann", "17").await.problem(503, "backlog_full");
    let _consumer = stack.consumer().await;
    stack.flushed().await;
    assert_eq!(stack.db.edge_count().await, 150);
}

#[tokio::test]
async fn the_queue_is_applied_while_live_writes_hold_more_than_half_of_a_limit() {
    let stack = Stack::on(Topology::Single, &[("MAX_PINNED", "40"), ("RELEASE_DELAY", "1h")]).await;
    let api = stack.ingest_alone().await;
    api.park(true, "ann", "17").await;
    api.events(numbered("u", 30).iter().map(|actor| ("like", actor, "18"))).await;
    let _consumer = consumer_that_knows_the_limits(&stack).await;
    stack.flushed().await;
    assert_eq!(stack.db.edge_count().await, 31);
}

#[tokio::test]
async fn on_a_cluster_a_partition_with_no_room_holds_up_no_other_queue() {
    let stack = Stack::on(Topology::CLUSTER, &[("MAX_PINNED", "80"), ("RELEASE_DELAY", "1h")]).await;
    let api = stack.ingest_alone().await;
    // These five are in the first partition, and "ann" is not.
    let first = ["103", "108", "117", "120", "134"];
    api.park(true, first[0], "17").await;
    api.park(true, "ann", "17").await;
    for id in first {
        api.like(id, id).await;
    }
    let _consumer = consumer_that_knows_the_limits(&stack).await;
    eventually("ann's like is applied", async || stack.db.edges().await.contains(&"like ann 17".into()))
        .await;
    assert_eq!(stack.cache.queued().await, 1);
}

#[tokio::test]
async fn on_a_cluster_the_targets_half_is_left_to_a_consumer_if_it_needs_rows() {
    let stack = Stack::on(Topology::CLUSTER, &[]).await;
    stack.db.seed("like", [("bo", "17")]).await;
    let api = stack.ingest_alone().await;
    api.like("ann", "warm").await;
    api.park(true, "ann", "17").await;
    assert_eq!((stack.cache.queued().await, api.count("like", "actor", "ann").await), (0, 2));
    assert_eq!(api.likes_of("17").await, 1);
    let _consumer = stack.consumer().await;
    stack.flushed().await;
    assert_eq!(api.likes_of("17").await, 2);
}

#[tokio::test]
async fn drain_and_a_change_of_partitions_wait_for_items() {
    let stack = Stack::new(&[("FLUSH_INTERVAL", "1h")]).await;
    let api = stack.ingest_alone().await;
    api.park(true, "ann", "17").await;
    api.stop().await;
    assert_contains(&stack.run(&["drain", "--timeout=300ms"]).await.failure(), "the backlog is 1");
    assert_contains(&stack.run(&["migrate", "--partitions=2"]).await.failure(), "the backlog is 1");
    let (drained, _consumer) = tokio::join!(stack.run(&["drain"]), stack.consumer());
    assert_contains(&drained.success(), "all that was accepted is in MySQL");
    assert_eq!(stack.db.edges().await, ["like ann 17"]);
}

#[tokio::test]
async fn a_purge_is_accepted_only_after_earlier_items() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    api.park(true, "ann", "17").await;
    let impatient = stack.ingest_with(&[("STORE_TIMEOUT", "1s")]).await;
    let nodes = json!({"nodes": [{"relation": "like", "role": "target", "id": 17}]});
    assert_contains(&impatient.post("/v1/purges", nodes).await.problem(503, "unavailable"), "queued writes");
    let (purge, _consumer) = tokio::join!(api.start_purge(&[["like", "target", "17"]]), stack.consumer());
    assert_eq!((api.purged(&purge).await, stack.db.edge_count().await), (1, 0));
}

#[tokio::test]
async fn a_purge_replays_an_item_and_spares_the_link_that_it_makes() {
    let stack = Stack::new(&[]).await;
    stack.db.seed("like", [("ann", "17"), ("bo", "17")]).await;
    let api = stack.ingest_alone().await;
    let purge = api.start_purge(&[["like", "target", "17"]]).await;
    api.park(false, "ann", "17").await;
    api.park(true, "ann", "17").await;
    let (proxy, url) = stack.mysql_proxy().await;
    let mut applying = proxy.trap(points::QUEUE_LOCK, Hold::Request);
    let _consumer = stack.consumer_with(&[("MYSQL_URL", &url)]).await;
    applying.sprung().await;
    api.purged(&purge).await;
    assert_eq!((stack.cache.queued().await, stack.db.edges().await), (0, vec!["like ann 17".into()]));
}

#[tokio::test]
async fn an_import_waits_for_earlier_items_and_later_ones_wait_for_it_alone() {
    let stack = Stack::on(Topology::Single, &[]).await;
    let api = stack.ingest_alone().await;
    api.park(true, "earlier", "17").await;
    std::fs::write(stack.folder.path().join("likes"), "bo,17\n").unwrap();
    let (proxy, url) = stack.mysql_proxy().await;
    let mut mark = proxy.trap(points::RECOVERY_REQUEST, Hold::Request);
    let mut rows = proxy.trap(points::IMPORT_FENCE, Hold::Request);
    let import = run(stack.command(&["import", "like", "likes", "--sync"], &[("MYSQL_URL", &url)]));
    let (imported, _consumer) = tokio::join!(import, async {
        assert!(!mark.springs_within(Duration::from_secs(2)).await, "the import did not wait");
        mark.release();
        let consumer = stack.consumer().await;
        rows.sprung().await;
        api.park(true, "later", "17").await;
        assert_eq!(api.put("/v1/follow/actors/ann/targets/bo?durability=queued").await.status, 202);
        eventually("the follow gets past", async || stack.db.edges().await.contains(&"follow ann bo".into()))
            .await;
        assert_eq!(stack.cache.queued().await, 1);
        rows.release();
        consumer
    });
    imported.success();
    stack.flushed().await;
    assert_eq!(stack.db.edges().await, ["follow ann bo", "like bo 17", "like later 17"]);
}
