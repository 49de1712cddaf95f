//! The limit on each actor's writes.

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn the_limit_holds_across_processes_for_each_actor() {
    let stack = Stack::new(&[("RATE_LIMIT", "30/1h")]).await;
    let (first, _consumer) = stack.both().await;
    let ingests = [first, stack.ingest_with(&[]).await];
    let paths: Vec<_> = numbered("post", 100).iter().map(|post| edge_path("like", "ann", post)).collect();
    let replies = join_all(paths.iter().zip(ingests.iter().cycle()).map(|(path, api)| api.put(path))).await;
    let refused: Vec<_> = replies.iter().filter(|reply| reply.status != 200).collect();
    assert_eq!(refused.len(), 70);
    for reply in refused {
        reply.problem(429, "rate_limited");
        let wait: u32 = reply.headers["retry-after"].to_str().unwrap().parse().unwrap();
        assert!((3000..=3600).contains(&wait), "{wait}");
    }
    let api = &ingests[0];
    api.delete(&edge_path("follow", "ann", "bo")).await.problem(429, "rate_limited");
    assert_eq!(api.count("like", "actor", "ann").await, 30);
    api.like("bo", "ann").await;
}

#[tokio::test]
async fn each_event_of_a_batch_counts_and_a_refused_batch_applies_nothing() {
    let stack = Stack::new(&[("RATE_LIMIT", "5/1h")]).await;
    let (api, _consumer) = stack.both().await;
    let send = async |likes: &[(&str, usize)]| {
        let of_actor = |&(actor, count): &(&str, usize)| {
            (0..count).map(|post| json!({"type": "like", "actor": actor, "target": post})).collect::<Vec<_>>()
        };
        api.post("/v1/events", json!({"events": likes.iter().flat_map(of_actor).collect::<Vec<_>>()})).await
    };
    assert_contains(&send(&[("ann", 6)]).await.problem(429, "rate_limited"), "split it");
    send(&[("ann", 3), ("bo", 5)]).await.ok();
    assert_contains(&send(&[("cy", 1), ("ann", 3)]).await.problem(429, "rate_limited"), "Retry-After");
    assert_eq!(api.count("like", "actor", "cy").await, 0);
    send(&[("ann", 2)]).await.ok();
    api.put(&edge_path("like", "ann", "17")).await.problem(429, "rate_limited");
}

#[tokio::test]
async fn the_window_ends_though_the_actor_keeps_trying() {
    let stack = Stack::new(&[("RATE_LIMIT", "2/s")]).await;
    let (api, _consumer) = stack.both().await;
    for status in [429, 200] {
        eventually("the answer changes", async || {
            api.put(&edge_path("like", "ann", "17")).await.status == status
        })
        .await;
    }
    for rate in ["30", "0/10s", "30/0s", "many/s"] {
        assert_contains(&stack.run(&["ingest", "--rate-limit", rate]).await.refusal(), "such as 30/10s");
    }
}

#[tokio::test]
async fn with_no_limit_nothing_is_counted() {
    let stack = Stack::new(&[]).await;
    let (unlimited, _consumer) = stack.both().await;
    unlimited.like("ann", "17").await;
    assert_eq!(stack.cache.keys("*}:r:*").await.len(), 0);
    stack.ingest_with(&[("RATE_LIMIT", "5/1h")]).await.like("ann", "18").await;
    assert_eq!(stack.cache.keys("*}:r:*").await.len(), 1);
}
