//! Loading, pinning, eviction and trimming.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn an_expired_counter_is_loaded_before_it_is_raised() {
    let stack = Stack::new(&[]).await;
    let (api, _consumer) = stack.both().await;
    api.events(numbered("u", 500).iter().map(|actor| ("like", actor, "17"))).await;
    eventually("all nodes are released", async || stack.cache.pinned().await == 0).await;
    assert_eq!(stack.cache.evict_matching("*:c:*", 1.0, 0).await, 501);
    assert_eq!(api.like("one more", "17").await["target_count"], 501);
}

#[tokio::test]
async fn what_is_not_in_mysql_cannot_be_evicted() {
    let stack = Stack::new(&[("FLUSH_INTERVAL", "1h"), ("RELEASE_DELAY", "1ms")]).await;
    stack.db.seed("like", [("ann", "old"), ("bo", "17")]).await;
    let (api, _consumer) = stack.both().await;
    // Warm keys have a TTL, which the write must take away and later reads must not give back.
    api.post("/v1/like/lookup", json!({"actor": "ann", "targets": ["17", "old"]})).await.ok();
    api.events([("like", "ann", "17"), ("unlike", "ann", "old")]).await;
    for _ in 0..2 {
        stack.cache.evict(1.0, 0).await;
        assert!(api.is_liked("ann", "17").await && !api.is_liked("ann", "old").await);
        assert_eq!((api.likes_of("17").await, api.likes_of("old").await), (2, 0));
        assert_eq!(api.walk_ids("/v1/like/targets/17/actors", 10).await, ["ann", "bo"]);
        assert!(api.walk_ids("/v1/like/targets/old/actors", 10).await.is_empty());
    }
    assert_eq!(stack.db.edges().await, ["like ann old", "like bo 17"]);
}

#[tokio::test]
async fn committed_nodes_expire_unless_they_are_used() {
    let stack = Stack::new(&[]).await;
    let (api, _consumer) = stack.both().await;
    api.like("ann", "17").await;
    eventually("all nodes are released", async || stack.cache.pinned().await == 0).await;
    let keys = stack.cache.keys("*:like:*").await;
    assert_eq!(keys.len(), 4);
    for key in &keys {
        assert!((500..=600).contains(&stack.cache.call::<i64>(&["TTL", key]).await));
        stack.cache.call::<()>(&["EXPIRE", key, "300"]).await;
    }
    api.like("ann", "17").await;
    api.walk("/v1/like/targets/17/actors", 10).await;
    for key in &keys {
        assert!(stack.cache.call::<i64>(&["TTL", key]).await > 300, "{key}");
    }
}

#[tokio::test]
async fn a_large_node_loads_no_more_than_the_cap() {
    let stack = Stack::new(&[("SET_CAP", "100")]).await;
    let ids = numbered("n", 3000);
    stack.db.seed("like", ids.iter().flat_map(|id| [(id.as_str(), "post"), ("fan", id.as_str())])).await;
    let api = stack.ingest_alone().await;
    assert_eq!(api.like("fan", "n7").await["changed"], false);
    assert_eq!(api.like("fan", "post").await["target_count"], 3001);
    api.page("/v1/like/targets/post/actors", 50, None).await;
    let size = async |pattern| stack.cache.call::<i64>(&["ZCARD", &stack.cache.key(pattern).await]).await;
    assert_eq!(size("*:s:*:a:fan").await, 2);
    // The one beyond the cap is the floor.
    assert_eq!(size("*:s:*:t:post").await, 101);
}

#[tokio::test]
async fn a_write_loads_only_its_pair_in_one_statement_and_a_lookup_the_whole_set() {
    let stack = Stack::on(Topology::Single, &[]).await;
    stack.db.seed("like", numbered("old", 800).iter().map(|post| ("fan", post))).await;
    drop(stack.ingest_alone().await);
    let (mysql, url) = stack.mysql_proxy().await;
    let api = stack.ingest_with(&[("MYSQL_URL", &url)]).await;
    let size = async || stack.cache.call::<i64>(&["ZCARD", &stack.cache.key("*:s:*:a:fan").await]).await;

    let like = async { assert_eq!(api.like("fan", "post").await["actor_count"], 801) };
    assert_eq!((mysql.count_during(points::ANY_LOOKUP, like).await, size().await), (1, 1));
    assert_eq!(api.like("fan", "old7").await["changed"], false);
    assert!(api.is_liked("fan", "old8").await);
    assert_eq!(size().await, 3);

    api.post("/v1/like/lookup", json!({"actor": "fan", "targets": ["old1", "new"]})).await.ok();
    // The one beyond its links is the floor.
    assert_eq!(size().await, 802);
    let unlike = async { assert_eq!(api.unlike("fan", "old1").await["changed"], true) };
    assert_eq!(mysql.count_during(points::ANY_LOOKUP, unlike).await, 0);
}

#[tokio::test]
async fn a_set_is_trimmed_only_below_the_horizon() {
    let stack = Stack::new(&[("SET_CAP", "5")]).await;
    let (api, consumer) = stack.both().await;
    let posts = numbered("p", 40);
    api.events(posts[..20].iter().map(|post| ("like", "ann", post))).await;
    eventually("all nodes are released", async || stack.cache.pinned().await == 0).await;
    let set = stack.cache.key("*:s:*:a:ann").await;
    assert_eq!(stack.cache.call::<i64>(&["ZCARD", &set]).await, 6);

    // Unlinked peers have the lowest scores, and a trim by plain score would take them first.
    consumer.stop().await;
    api.events(posts[..20].iter().map(|post| ("unlike", "ann", post))).await;
    api.events(posts[20..].iter().map(|post| ("like", "ann", post))).await;
    for (index, post) in posts.iter().enumerate() {
        assert_eq!(api.is_liked("ann", post).await, index >= 20, "{post}");
    }
}

#[tokio::test]
async fn a_node_keeps_its_greatest_pin_when_clocks_of_partitions_differ() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    let base = |stream: String| stream.replace("events", "");
    api.like("ann", "warm-up").await;
    let ahead = "4000000000000000";
    stack
        .cache
        .call::<()>(&["HSET", &format!("{}meta", base(stack.cache.busy_stream().await)), "clock", ahead])
        .await;
    api.like("ann", "post").await;
    // This actor is in another partition than ann.
    api.like("17", "post").await;
    let pins = stack.cache.key("*:c:*:t:post").await.replace("c:1:like:t:post", "pinned");
    assert!(stack.cache.call::<f64>(&["ZSCORE", &pins, "1:like:t:post"]).await > ahead.parse().unwrap());
}

/// An ingest whose load is held back, and another that overtakes it.
struct Race {
    stack: Stack,
    mysql: Proxy,
    slow: Service,
    fast: Service,
    _consumer: Service,
}

impl Race {
    async fn new() -> Self {
        let stack = Stack::new(&[]).await;
        stack.db.seed("like", [("ann", "post"), ("bo", "post"), ("warm", "up")]).await;
        let (fast, _consumer) = stack.both().await;
        let (mysql, url) = stack.mysql_proxy().await;
        let slow = stack.ingest_with(&[("MYSQL_URL", &url)]).await;
        Self { stack, mysql, slow, fast, _consumer }
    }

    /// Holds the rows for `request` while ann's unlike is written, committed, released and evicted.
    async fn overtake<T>(&self, request: impl Future<Output = T>) -> T {
        let mut rows = self.mysql.trap("post", Hold::Reply);
        let (reply, ()) = tokio::join!(request, async {
            rows.sprung().await;
            self.fast.unlike("ann", "post").await;
            self.stack.go_cold().await;
            rows.release();
        });
        reply
    }
}

#[tokio::test]
async fn a_count_that_was_overtaken_on_its_way_is_not_installed() {
    let race = Race::new().await;
    race.overtake(race.slow.likes_of("post")).await;
    assert_eq!(race.fast.likes_of("post").await, 1);
}

#[tokio::test]
async fn rows_that_were_overtaken_on_their_way_are_not_written_upon() {
    let race = Race::new().await;
    assert_eq!(race.overtake(race.slow.like("cy", "post")).await["target_count"], 2);
    assert_eq!(race.fast.likes_of("post").await, 2);
}

#[tokio::test]
async fn a_page_that_was_overtaken_on_its_way_is_not_installed() {
    let race = Race::new().await;
    race.overtake(race.slow.walk("/v1/like/targets/post/actors", 10)).await;
    assert_eq!(race.fast.walk_ids("/v1/like/targets/post/actors", 10).await, ["bo"]);
}

#[tokio::test]
async fn a_set_that_was_overtaken_on_its_way_is_not_installed() {
    let race = Race::new().await;
    // The first query is for the count, and the second for the set.
    let ann = points::rows_naming("ann");
    let (mut count, mut set) = (race.mysql.trap(&ann, Hold::Request), race.mysql.trap(&ann, Hold::Reply));
    let lookup = race.slow.post("/v1/like/lookup", json!({"actor": "ann", "targets": ["post", "up"]}));
    tokio::join!(lookup, async {
        count.sprung().await;
        count.release();
        set.sprung().await;
        race.fast.unlike("ann", "post").await;
        race.stack.go_cold().await;
        set.release();
    });
    assert!(!race.fast.is_liked("ann", "post").await);
}

#[tokio::test]
async fn a_pair_that_was_overtaken_on_its_way_is_not_installed() {
    let race = Race::new().await;
    race.overtake(race.slow.is_liked("ann", "post")).await;
    assert!(!race.fast.is_liked("ann", "post").await);
}

#[tokio::test]
async fn a_request_that_misses_later_does_not_borrow_an_older_query() {
    let race = Race::new().await;
    let mut rows = race.mysql.trap("post", Hold::Reply);
    tokio::join!(race.slow.likes_of("post"), async {
        rows.sprung().await;
        race.fast.unlike("ann", "post").await;
        race.stack.go_cold().await;
        assert_eq!(race.slow.likes_of("post").await, 1);
        rows.release();
    });
}

#[tokio::test]
async fn rows_from_before_a_recovery_are_not_installed_after_it() {
    let race = Race::new().await;
    // A watermark ahead of the clock, as after a failover to a server whose clock is behind,
    // leaves only the generation to tell that the rows are old.
    for meta in race.stack.cache.keys("*}:meta").await {
        race.stack.cache.call::<()>(&["HSET", &meta, "watermark", "4000000000000000"]).await;
    }
    let mut rows = race.mysql.trap("post", Hold::Reply);
    tokio::join!(race.slow.likes_of("post"), async {
        rows.sprung().await;
        race.fast.unlike("ann", "post").await;
        race.stack.flushed().await;
        race.stack.cache.call::<()>(&["FLUSHALL"]).await;
        race.stack.generation_passes(1).await;
        rows.release();
    });
    assert_eq!(race.fast.likes_of("post").await, 1);
}

#[tokio::test]
async fn a_read_does_not_use_the_cache_that_a_recovery_discarded() {
    let stack = Stack::new(&[]).await;
    let (api, _consumer) = stack.both().await;
    api.like("ann", "17").await;
    assert_eq!(api.likes_of("17").await, 1);
    stack.import("bo,17\n", &[]).await.success();
    assert_eq!(api.likes_of("17").await, 2);
}

#[tokio::test]
async fn rows_loaded_ahead_of_a_write_are_guarded_like_any_others() {
    let stack = Stack::on(Topology::Single, &[]).await;
    let posts = numbered("post", 1000);
    stack.db.seed("like", posts.iter().flat_map(|post| [("ann", post), ("bo", post)])).await;
    let (fast, _consumer) = stack.both().await;
    let (redis, url) = stack.redis_proxy().await;
    let slow = stack.ingest_with(&[("REDIS_URL", &url)]).await;
    // Ingest loads ahead only after a streak of new actors. The first call of each like shows whether it has.
    for (actor, post) in numbered("new", posts.len()).iter().zip(&posts) {
        let mut first_call = redis.trap(points::script_on_actor(actor), Hold::Request);
        let (reply, has_loaded_ahead) = tokio::join!(slow.like(actor, post), async {
            let has_rows = redis.count_during(points::loaded_rows(), first_call.sprung()).await > 0;
            if has_rows {
                fast.unlike("ann", post).await;
                stack.go_cold().await;
            }
            first_call.release();
            has_rows
        });
        if has_loaded_ahead {
            assert_eq!(reply["target_count"], 2);
            return;
        }
    }
    panic!("no like was loaded ahead");
}

#[tokio::test]
async fn a_wave_of_new_actors_takes_one_script_call_each_and_needs_no_mysql_for_cached_ones() {
    let stack = Stack::on(Topology::Single, &[]).await;
    let (other, _consumer) = stack.both().await;
    let ((redis, redis_url), (mysql, mysql_url)) = (stack.redis_proxy().await, stack.mysql_proxy().await);
    let api = stack.ingest_with(&[("REDIS_URL", &redis_url), ("MYSQL_URL", &mysql_url)]).await;
    let mut fans = 0;
    eventually("20 likes in a row take 20 calls", async || {
        let wave = async {
            for _ in 0..20 {
                api.like(&format!("fan{fans}"), "post").await;
                fans += 1;
            }
        };
        redis.count_during("fan", wave).await == 20
    })
    .await;

    other.like("cached", "post").await;
    let _stuck = mysql.trap("cached", Hold::Request);
    assert_eq!(api.unlike("cached", "post").await["target_count"], fans);
}

#[tokio::test]
async fn a_read_renews_what_it_uses_and_gives_no_ttl_to_what_is_pinned() {
    let stack = Stack::new(&[]).await;
    stack.db.seed("like", [("bo", "old")]).await;
    let writer = stack.ingest_alone().await;
    writer.like("ann", "17").await;
    writer.likes_of("old").await;
    let old = stack.cache.key("*:c:*:t:old").await;
    stack.cache.call::<()>(&["EXPIRE", &old, "300"]).await;

    let reader = stack.ingest_with(&[]).await;
    let lookup = |targets| reader.post("/v1/like/lookup", json!({"actor": "ann", "targets": targets}));
    // The first read of each partition only learns the generation.
    lookup(numbered("other", 100)).await.ok();
    lookup(vec!["17".into(), "old".into()]).await.ok();
    assert!(stack.cache.call::<i64>(&["TTL", &old]).await > 300);
    for pinned in ["*:c:*:t:17", "*:s:*:a:ann"] {
        assert_eq!(stack.cache.call::<i64>(&["TTL", &stack.cache.key(pinned).await]).await, -1);
    }
}
