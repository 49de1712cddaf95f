//! A write, from the request to its row.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn a_like_reaches_mysql_with_the_time_of_the_click() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    let result = api.like("ann", "17").await;
    let time = result["created_at"].as_str().unwrap();
    assert_eq!(
        result,
        json!({"linked": true, "changed": true, "created_at": time, "actor_count": 1, "target_count": 1})
    );
    assert_eq!(
        api.get(&edge_path("like", "ann", "17")).await.ok(),
        json!({"linked": true, "created_at": time})
    );
    assert_eq!(stack.db.edge_count().await, 0);

    let _consumer = stack.consumer().await;
    stack.flushed().await;
    assert_eq!(stack.db.timed_edges().await, [["like", "ann", "17", time]]);
    stack.db.assert_counts_are_exact().await;
    assert_eq!(stack.cache.pending().await, 0);
}

#[tokio::test]
async fn a_repeat_changes_nothing_and_a_new_like_gets_a_new_time() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    let first = api.like("ann", "17").await;
    let repeat = api.like("ann", "17").await;
    assert_eq!((&repeat["changed"], &repeat["created_at"]), (&json!(false), &first["created_at"]));
    assert_eq!(api.unlike("bo", "17").await["changed"], false);
    assert_eq!(stack.cache.backlog().await, 1);

    let unliked = api.unlike("ann", "17").await;
    assert_eq!(
        unliked,
        json!({"linked": false, "changed": true, "created_at": null, "actor_count": 0, "target_count": 0})
    );
    assert!(api.like("ann", "17").await["created_at"].as_str() > first["created_at"].as_str());
}

#[tokio::test]
async fn an_unlike_removes_the_row_and_a_count_that_reaches_zero() {
    let stack = Stack::new(&[]).await;
    let (api, _consumer) = stack.both().await;
    api.events([("like", "ann", "17"), ("like", "bo", "17")]).await;
    stack.flushed().await;
    api.unlike("ann", "17").await;
    stack.flushed().await;
    assert_eq!(stack.db.edges().await, ["like bo 17"]);
    stack.db.assert_counts_are_exact().await;
}

#[tokio::test]
async fn fifty_identical_likes_at_once_through_two_processes_count_once() {
    let stack = Stack::new(&[]).await;
    let (first, _consumer) = stack.both().await;
    let apis = [first, stack.ingest_with(&[]).await];
    let results = join_all((0..50).map(|number| apis[number % 2].like("ann", "17"))).await;
    assert_eq!(results.iter().filter(|result| result["changed"] == true).count(), 1);
    assert!(results.iter().all(|result| result["target_count"] == 1));
    stack.flushed().await;
    assert_eq!(stack.db.edges().await, ["like ann 17"]);
    stack.db.assert_counts_are_exact().await;
}

#[tokio::test]
async fn ten_unlikes_at_once_take_one_from_the_count() {
    let stack = Stack::new(&[]).await;
    stack.db.seed("like", numbered("u", 5).iter().map(|actor| (actor, "17"))).await;
    let (api, _consumer) = stack.both().await;
    join_all((0..10).map(|_| api.unlike("u0", "17"))).await;
    assert_eq!(api.likes_of("17").await, 4);
    stack.flushed().await;
    assert_eq!(stack.db.edge_count().await, 4);
    stack.db.assert_counts_are_exact().await;
}

#[tokio::test]
async fn an_actors_events_apply_in_order_even_when_only_the_first_is_cold() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    api.like("ann", "warm").await;
    let results =
        api.events([("like", "ann", "cold"), ("unlike", "ann", "warm"), ("like", "ann", "warm")]).await;
    let counts: Vec<&Value> = results.iter().map(|result| &result["actor_count"]).collect();
    assert_eq!(counts, [2, 1, 2]);
}

#[tokio::test]
async fn ids_beyond_a_double_stay_exact() {
    let stack = Stack::new(&[]).await;
    let (api, _consumer) = stack.both().await;
    let actors = [
        json!(9_007_199_254_740_992_u64),
        json!(9_007_199_254_740_993_u64),
        json!(u64::MAX),
        json!(i64::MIN),
    ];
    let events: Vec<Value> =
        actors.iter().map(|actor| json!({"type": "like", "actor": actor, "target": 17})).collect();
    api.post("/v1/events", json!({ "events": events })).await.ok();
    stack.go_cold().await;
    let mut expected = actors.map(|actor| actor.to_string());
    let mut listed = api.walk_ids("/v1/like/targets/17/actors", 10).await;
    expected.sort();
    listed.sort();
    assert_eq!(listed, expected);
    assert_eq!(stack.db.edges().await, expected.map(|actor| format!("like {actor} 17")));
}

#[tokio::test]
async fn ids_are_compared_byte_for_byte_after_the_cache_is_wiped() {
    let stack = Stack::new(&[]).await;
    let (api, _consumer) = stack.both().await;
    let longest = "é".repeat(127) + "x";
    let ids = [
        "👍", "🎉", "Ab", "ab", "e", "é", "e\u{301}", "7", "07", "a/b", "a b", "{x}", "100%", "'\"\\",
        "null", &longest,
    ];
    api.events(ids.iter().flat_map(|id| [("like", *id, "post"), ("like", "fan", *id)])).await;
    stack.flushed().await;
    stack.cache.call::<()>(&["FLUSHALL"]).await;
    stack.generation_passes(1).await;

    assert_eq!(api.likes_of("post").await, 16);
    for id in ids {
        assert_eq!((api.count("like", "actor", id).await, api.likes_of(id).await), (1, 1), "{id}");
        assert_eq!(api.unlike(id, "post").await["changed"], true, "{id}");
    }
    assert!(!api.is_liked("fan", "AB").await);
    stack.flushed().await;
    assert_eq!(stack.db.edge_count().await, 16);
    stack.db.assert_counts_are_exact().await;
}

#[tokio::test]
async fn relations_are_separate_and_come_from_the_configuration() {
    let stack = Stack::new(&[("RELATIONS", "like,bookmark,block:noself")]).await;
    let (api, _consumer) = stack.both().await;
    api.events([("like", "7", "7"), ("bookmark", "7", "8"), ("block", "7", "8"), ("unbookmark", "7", "8")])
        .await;
    api.put(&edge_path("block", "7", "7")).await.problem(400, "self_link");
    api.put(&edge_path("follow", "7", "8")).await.problem(404, "unknown_relation");
    stack.flushed().await;
    assert_eq!(stack.db.edges().await, ["block 7 8", "like 7 7"]);
}

#[tokio::test]
async fn if_none_match_refuses_only_a_repeat() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    let put = |value| {
        Reply::of(
            api.request(reqwest::Method::PUT, &edge_path("like", "ann", "17")).header("If-None-Match", value),
        )
    };
    put("\"etag\"").await.problem(400, "invalid_request");
    assert_eq!(put("*").await.ok()["changed"], true);
    put("*").await.problem(412, "already_linked");
    assert_eq!(api.likes_of("17").await, 1);
}

#[tokio::test]
async fn concurrent_requests_share_script_calls_and_queries() {
    let stack = Stack::on(Topology::Single, &[]).await;
    let _open = stack.ingest_alone().await;
    let ((redis, redis_url), (mysql, mysql_url)) = (stack.redis_proxy().await, stack.mysql_proxy().await);
    let api = stack.ingest_with(&[("REDIS_URL", &redis_url), ("MYSQL_URL", &mysql_url)]).await;
    api.like("first", "17").await;
    redis.delay(50);
    mysql.delay(50);
    let actors = numbered("fan", 100);
    let likes = join_all(actors.iter().map(|actor| api.like(actor, "17")));
    let mut queries = 0;
    let calls = redis.count_during("fan", async { queries = mysql.count_during("fan", likes).await }).await;
    assert!((1..50).contains(&calls) && (1..25).contains(&queries), "{calls} calls and {queries} queries");
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_not_sent_again() {
    let stack = Stack::new(&[]).await;
    let other = stack.ingest_alone().await;
    let (proxy, url) = stack.redis_proxy().await;
    let api = stack.ingest_with(&[("REDIS_URL", &url)]).await;
    other.unlike("ann", "post").await;
    let mut reply = proxy.trap(points::script_on_actor("ann"), Hold::Reply);
    let path = edge_path("like", "ann", "post");
    let (unanswered, ()) = tokio::join!(api.put(&path), async {
        reply.sprung().await;
        assert_eq!(other.unlike("ann", "post").await["changed"], true);
        reply.cut();
    });
    unanswered.problem(503, "unavailable");
    assert!(!api.is_liked("ann", "post").await);
}
