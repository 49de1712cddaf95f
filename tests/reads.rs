//! Lookups, lists and `among`.

use serde_json::{Value, json};

use crate::harness::*;

/// An ingest behind proxies, on a database where `fan` likes every other one of 2,000 posts.
async fn behind_proxies(settings: &[(&str, &str)]) -> (Stack, Service, Proxy, Proxy) {
    let stack = Stack::new(settings).await;
    stack.db.seed("like", numbered("post", 2000).iter().step_by(2).map(|post| ("fan", post))).await;
    drop(stack.ingest_alone().await);
    let ((redis, redis_url), (mysql, mysql_url)) = (stack.redis_proxy().await, stack.mysql_proxy().await);
    let api = stack.ingest_with(&[("REDIS_URL", &redis_url), ("MYSQL_URL", &mysql_url)]).await;
    (stack, api, redis, mysql)
}

#[tokio::test]
async fn a_lookup_answers_in_the_order_asked() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    api.events([("follow", "ann", "17"), ("follow", "bo", "17"), ("follow", "bo", "ann")]).await;
    let look_up = async |body: Value| api.post("/v1/follow/lookup", body).await.ok()["targets"].clone();
    assert_eq!(
        look_up(json!({"targets": [17, "new", "17"]})).await,
        json!([{"id": "17", "count": 2}, {"id": "new", "count": 0}, {"id": "17", "count": 2}])
    );
    assert_eq!(
        look_up(json!({"actor": "ann", "targets": [17]})).await,
        json!([{"id": "17", "count": 2, "linked": true}])
    );
    assert_eq!(
        look_up(json!({"actor": "ann", "targets": ["bo"], "reverse": true})).await,
        json!([{"id": "bo", "count": 0, "linked": false, "linked_back": true}])
    );
    assert_eq!(look_up(json!({"actor": "ann", "targets": []})).await, json!([]));
}

#[tokio::test]
async fn a_second_lookup_is_one_call_to_redis_even_for_an_actor_above_the_cap() {
    let (stack, api, redis, mysql) = behind_proxies(&[("SET_CAP", "10")]).await;
    // Each round asks about other targets, until the set has outgrown its allowance more than once.
    for first in (0..6000).step_by(1000) {
        let targets: Vec<String> = (first..first + 1000).map(|number| format!("post{number}")).collect();
        let look_up = async || {
            let found = api
                .post("/v1/like/lookup", json!({"actor": "fan", "targets": targets, "reverse": true}))
                .await
                .ok();
            for (number, target) in (first..).zip(found["targets"].as_array().unwrap()) {
                assert_eq!(target["linked"], number < 2000 && number % 2 == 0, "{target}");
            }
        };
        let marker = points::rows_naming(&format!("post{first}"));
        assert!((1..=2).contains(&mysql.count_during(&marker, look_up()).await));
        let mut queries = 0;
        let calls = redis
            .count_during(points::any_call_on_actor("fan"), async {
                queries = mysql.count_during("post", look_up()).await
            })
            .await;
        assert_eq!((calls, queries), (1, 0));
    }
    assert!(stack.cache.call::<i64>(&["ZCARD", &stack.cache.key("*:s:*:a:fan").await]).await <= 2011);
}

#[tokio::test]
async fn a_cold_lookup_makes_as_many_queries_for_many_targets_as_for_few() {
    let (stack, api, _redis, mysql) = behind_proxies(&[("SET_CAP", "10")]).await;
    let mut queries = Vec::new();
    for count in [3, 1000] {
        let lookup = api.post("/v1/like/lookup", json!({"actor": "fan", "targets": numbered("post", count)}));
        queries.push(mysql.count_during(points::ANY_LOOKUP, lookup).await);
        stack.go_cold().await;
    }
    // On a cluster, the misses of each of the 8 partitions may arrive apart.
    let most = if stack.redis.topology.is_cluster() { 9 } else { 2 };
    assert!(queries.iter().all(|count| (2..=most).contains(count)), "{queries:?}");
}

#[tokio::test]
async fn the_first_page_of_a_warm_node_needs_no_mysql() {
    let (_stack, api, _redis, mysql) = behind_proxies(&[("SET_CAP", "100")]).await;
    let list = "/v1/like/actors/fan/targets";
    assert_eq!(mysql.count_during("fan", api.page(list, 50, None)).await, 1);
    api.like("fan", "fresh").await;
    let warm = async {
        assert_eq!(api.get(list).await.ok()["items"].as_array().unwrap().len(), 50);
        assert_eq!(api.page(list, 100, None).await.0[0].1, "fresh");
    };
    assert_eq!(mysql.count_during("fan", warm).await, 0);
}

#[tokio::test]
async fn edges_with_one_time_each_appear_once() {
    let mut actors = numbered("u", 25);
    actors.sort_by(|left, right| right.cmp(left));
    for cap in ["7", "1000"] {
        let stack = Stack::new(&[("SET_CAP", cap)]).await;
        stack.db.seed("like", actors.iter().map(|actor| (actor, "17"))).await;
        let api = stack.ingest_alone().await;
        for limit in [10, 10, 3, 25, 1000] {
            assert_eq!(api.walk_ids("/v1/like/targets/17/actors", limit).await, actors);
        }
        assert_eq!(
            api.get("/v1/like/targets/never/actors").await.ok(),
            json!({"items": [], "next_cursor": null})
        );
    }
}

#[tokio::test]
async fn a_cursor_works_only_whole_and_on_its_own_list() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    api.events([("like", "ann", "17"), ("like", "bo", "17")]).await;
    let list = "/v1/like/targets/17/actors";
    let cursor = api.page(list, 1, None).await.1.unwrap();
    for other in [
        "like/targets/18/actors?",
        "follow/targets/17/actors?",
        "like/actors/17/targets?",
        "like/targets/17/actors?among=follow:ann&",
    ] {
        api.get(&format!("/v1/{other}cursor={cursor}")).await.problem(400, "invalid_cursor");
    }
    for position in 0..cursor.len() {
        let replacement = if &cursor[position..=position] == "A" { "B" } else { "A" };
        for damaged in [
            cursor[..position].to_owned(),
            [&cursor[..position], replacement, &cursor[position + 1..]].concat(),
        ] {
            api.get(&format!("{list}?cursor={damaged}")).await.problem(400, "invalid_cursor");
        }
    }
    assert_eq!(api.page(list, 1, Some(&cursor)).await.0.len(), 1);
}

#[tokio::test]
async fn among_keeps_the_actors_that_the_viewer_follows() {
    let stack = Stack::new(&[]).await;
    let (api, _consumer) = stack.both().await;
    api.events(["bo", "cy", "di", "x:y"].map(|friend| ("follow", "ann", friend))).await;
    for actor in ["bo", "stranger", "x:y", "di"] {
        api.events([("like", actor, "17"), ("follow", actor, "ann")]).await;
    }
    stack.flushed().await;
    assert_eq!(api.walk_ids("/v1/like/targets/17/actors?among=follow:ann", 2).await, ["di", "x:y", "bo"]);
    assert_eq!(api.walk_ids("/v1/follow/targets/ann/actors?among=follow:ann", 1).await, ["di", "x:y", "bo"]);
    assert!(api.walk_ids("/v1/like/targets/17/actors?among=follow:x:y", 2).await.is_empty());
}

#[tokio::test]
async fn among_does_bounded_work_when_both_sides_are_large() {
    let stack = Stack::with_own_mysql(&[]).await;
    let mut common: Vec<String> = (0..6).map(|number| format!("a{}", number * 3999)).collect();
    common.sort_by(|left, right| right.cmp(left));
    stack.db.seed("like", numbered("a", 20_000).iter().map(|actor| (actor, "viral"))).await;
    stack.db.seed("follow", numbered("b", 20_000).iter().chain(&common).map(|friend| ("ann", friend))).await;
    let api = stack.ingest_alone().await;
    let list = "/v1/like/targets/viral/actors?among=follow:ann";

    let rows_read = async || {
        let counters = stack.db.rows("SHOW GLOBAL STATUS LIKE 'Handler_read%'").await;
        counters.iter().map(|row| row[1].parse::<i64>().unwrap()).sum::<i64>()
    };
    let before = rows_read().await;
    let (items, cursor) = api.page(list, 50, None).await;
    assert!(rows_read().await - before < 17_000);
    assert!(items.len() < common.len() && cursor.is_some());
    assert_eq!(api.walk_ids(list, 50).await, common);
    assert_eq!(api.walk_ids(list, 1).await, common);
}
