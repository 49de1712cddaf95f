//! The two halves of a write on a cluster, failovers and slot moves.

use rand::RngExt;
use serde_json::json;

use crate::harness::*;

/// ann and post 17 are in different partitions. The post has two likes, and its count is cached.
async fn cluster_with_a_warm_post(topology: Topology) -> (Stack, Service) {
    let stack = Stack::on(topology, &[]).await;
    stack.db.seed("like", [("x", "17"), ("y", "17")]).await;
    let api = stack.ingest_alone().await;
    assert_eq!(api.likes_of("17").await, 2);
    (stack, api)
}

/// Lets an ingest do the actor's half of ann's like, and kills it before the target's.
async fn die_between_the_halves(stack: &Stack) {
    let mut mirror = stack.redis_proxy().await.0.trap(points::mirror_by("ann"), Hold::Request);
    let mut doomed = stack.ingest_with(&[]).await;
    let request = Reply::try_of(doomed.request(reqwest::Method::PUT, &edge_path("like", "ann", "17")));
    let (reply, ()) = tokio::join!(request, async {
        mirror.sprung().await;
        doomed.process.kill();
    });
    assert!(reply.is_none());
}

/// Holds the mirror of ann's like, in an ingest of its own, while `meanwhile` happens.
async fn hold_the_mirror(stack: &Stack, meanwhile: impl Future) {
    let mut mirror = stack.redis_proxy().await.0.trap(points::mirror_by("ann"), Hold::Request);
    let slow = stack.ingest_with(&[]).await;
    tokio::join!(slow.like("ann", "17"), async {
        mirror.sprung().await;
        meanwhile.await;
        mirror.release();
    });
}

async fn assert_likers(stack: &Stack, api: &Api, expected: &[&str]) {
    assert_eq!(api.walk_ids("/v1/like/targets/17/actors", 10).await, expected);
    assert_eq!(api.likes_of("17").await, expected.len() as i64);
    let _consumer = stack.consumer().await;
    stack.flushed().await;
    assert_eq!(api.likes_of("17").await, expected.len() as i64);
    stack.db.assert_counts_are_exact().await;
    stack.run(&["verify"]).await.success();
}

#[tokio::test]
async fn a_consumer_mirrors_before_it_commits_what_a_dead_ingest_left_half_done() {
    let (stack, api) = cluster_with_a_warm_post(Topology::CLUSTER).await;
    die_between_the_halves(&stack).await;
    assert!(api.is_liked("ann", "17").await);
    assert_eq!(api.likes_of("17").await, 2);
    stack.cache.evict(1.0, 0).await;

    let (proxy, url) = stack.mysql_proxy().await;
    let mut commit = proxy.trap(points::COMMIT, Hold::Request);
    let _consumer = stack.consumer_with(&[("MYSQL_URL", &url)]).await;
    commit.sprung().await;
    assert_eq!(api.likes_of("17").await, 3);
    commit.release();
    assert_likers(&stack, &api, &["ann", "y", "x"]).await;
}

#[tokio::test]
async fn a_repeat_mirrors_the_write_that_it_repeats() {
    let (stack, api) = cluster_with_a_warm_post(Topology::CLUSTER).await;
    die_between_the_halves(&stack).await;
    for _ in 0..2 {
        let repeat = api.like("ann", "17").await;
        assert_eq!((&repeat["changed"], &repeat["target_count"]), (&json!(false), &json!(3)));
    }
    assert_likers(&stack, &api, &["ann", "y", "x"]).await;
}

#[tokio::test]
async fn a_mirror_that_is_overtaken_by_a_later_one_changes_nothing() {
    let (stack, api) = cluster_with_a_warm_post(Topology::CLUSTER).await;
    hold_the_mirror(&stack, async { assert_eq!(api.unlike("ann", "17").await["target_count"], 2) }).await;
    assert_likers(&stack, &api, &["y", "x"]).await;
}

#[tokio::test]
async fn a_mirror_that_arrives_after_its_commit_and_an_eviction_is_not_counted_again() {
    let (stack, api) = cluster_with_a_warm_post(Topology::CLUSTER).await;
    hold_the_mirror(&stack, async {
        let consumer = stack.consumer().await;
        stack.go_cold().await;
        consumer.stop().await;
    })
    .await;
    assert_likers(&stack, &api, &["ann", "y", "x"]).await;
}

#[tokio::test]
async fn a_mirror_from_another_generation_is_ignored() {
    let (stack, api) = cluster_with_a_warm_post(Topology::CLUSTER).await;
    hold_the_mirror(&stack, async {
        stack.cache.call::<()>(&["FLUSHALL"]).await;
        let consumer = stack.consumer().await;
        stack.generation_passes(1).await;
        consumer.stop().await;
        // As if the lost stamp came from a clock that was ahead, so that only its generation tells.
        for meta in stack.cache.keys("*}:meta").await {
            stack.cache.call::<()>(&["HSET", &meta, "watermark", "2", "horizon", "2"]).await;
        }
    })
    .await;
    assert_likers(&stack, &api, &["y", "x"]).await;
}

#[tokio::test]
async fn while_a_slot_moves_its_scripts_are_refused_whole_and_other_partitions_serve() {
    let (stack, api) = cluster_with_a_warm_post(Topology::CLUSTER).await;
    api.like("ann", "17").await;
    let impatient = stack.ingest_with(&[("STORE_TIMEOUT", "1500ms")]).await;
    let (stream, counter) = (stack.cache.busy_stream().await, stack.cache.key("*:c:*:a:ann").await);
    let slot = stack.redis.begin_move(&stream).await;
    for key in [counter, stream.clone(), stream.replace("events", "meta")] {
        slot.carry(&[key]).await;
        assert_contains(
            &impatient.delete(&edge_path("like", "ann", "17")).await.problem(503, "unavailable"),
            "moving a slot",
        );
        api.get("/readyz").await.ok();
        assert_eq!((api.likes_of("17").await, stack.cache.keys(&stream).await.len()), (3, 1));
    }
    assert_eq!(stack.run(&["verify"]).await.code, Some(1));
    slot.finish().await;
    assert_eq!(stack.cache.backlog().await, 1);
    let _consumer = stack.consumer().await;
    stack.generation_passes(1).await;
    assert_eq!(api.count("like", "actor", "ann").await, 1);
    assert_likers(&stack, &api, &["ann", "y", "x"]).await;
}

#[tokio::test]
async fn a_slot_move_that_is_abandoned_half_way_ends_in_a_recovery_too() {
    let (stack, api) = cluster_with_a_warm_post(Topology::CLUSTER).await;
    api.like("ann", "17").await;
    let counter = stack.cache.key("*:c:*:t:17").await;
    let slot = stack.redis.begin_move(&counter).await;
    slot.carry(&[counter]).await;
    let _consumer = stack.consumer().await;
    eventually("a recovery is wanted", async || {
        stack.db.number("SELECT recovery_wanted FROM likestream_database").await == 1
    })
    .await;
    slot.abandon().await;
    stack.generation_passes(1).await;
    assert_likers(&stack, &api, &["ann", "y", "x"]).await;
}

#[tokio::test]
async fn a_promoted_replica_that_is_behind_leads_to_a_recovery_and_not_to_a_wrong_count() {
    let (mut stack, api) = cluster_with_a_warm_post(Topology::ReplicatedCluster).await;
    let consumer = stack.consumer().await;
    let primary = stack.redis.holder_of(&stack.cache.key("*:c:*:t:17").await).await;
    stack.redis.fail_over(primary, async { api.like_committed("ann", "17").await.ok() }).await;
    api.ready().await;
    assert_likers(&stack, &api, &["ann", "y", "x"]).await;
    assert_contains(&consumer.log(), "may have been lost");
}

#[tokio::test]
async fn no_primary_does_much_more_than_its_share_of_spread_likes() {
    let mut random = seeded();
    for primaries in [3, 4] {
        let stack = Stack::on(Topology::Cluster { primaries }, &[]).await;
        let (api, _consumer) = stack.both().await;
        stack.cache.call::<()>(&["CONFIG", "RESETSTAT"]).await;
        // A power of five skews the posts as Zipf's law does with 0.8.
        let mut like = || {
            (
                "like",
                random.random_range(0..20_000).to_string(),
                format!("{:.0}", random.random::<f64>().powi(5) * 100_000.0),
            )
        };
        api.events((0..5000).map(|_| like()).collect::<Vec<_>>()).await;
        stack.flushed().await;
        let mut commands = Vec::new();
        for node in &stack.redis.nodes {
            commands.push(node.cache.info("total_commands_processed").await as f64);
        }
        let busiest =
            commands.iter().copied().fold(0.0, f64::max) * primaries as f64 / commands.iter().sum::<f64>();
        println!("{primaries} primaries: the busiest ran {busiest:.2} times the mean number of commands");
        assert!(busiest <= 1.5);
    }
}
