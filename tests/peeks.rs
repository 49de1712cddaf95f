//! A peek and the scripts each say what a cached set means. They must agree, whatever the set holds.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::{Value, json};

use crate::harness::*;

/// Few, so that links often share a stamp with each other and with the floor.
const STAMPS: [i64; 3] = [1_500_000_000_000_000, 1_577_836_800_000_000, 1_600_000_000_000_000];
const ABSENT: i64 = -1;

#[tokio::test]
async fn a_peek_reads_any_cache_as_the_scripts_do() {
    let mut random = seeded();
    let stack = Stack::on(Topology::Single, &[]).await;
    let posts = numbered("p", 8);
    // What is planted below differs from these rows, so an answer shows whether the cache was believed.
    stack.db.seed("like", posts.iter().step_by(2).map(|post| ("ann", post))).await;
    drop(stack.ingest_alone().await);
    // A peek needs MULTI, so this user's ingest always falls back on the scripts.
    stack
        .cache
        .call::<()>(&["ACL", "SETUSER", "scripts", "on", ">word", "~*", "&*", "+@all", "-multi"])
        .await;
    let mut ingests = Vec::new();
    for login in ["://", "://scripts:word@"] {
        let (proxy, url) = stack.redis_proxy().await;
        let api = stack.ingest_with(&[("REDIS_URL", &url.replace("://", login))]).await;
        api.post("/v1/like/lookup", json!({"actor": "ann", "targets": posts})).await.ok();
        ingests.push((proxy, api));
    }
    let set = stack.cache.key("*:s:*:a:ann").await;
    let counters = stack.cache.keys("*:c:*:t:p*").await;

    let mut answered_by_a_peek = 0;
    for _ in 0..number_from_environment("TEST_STEPS").unwrap_or(300) {
        let plant = random_cache(&mut random, &set, &posts, &counters);
        let how_many = random.random_range(1..4);
        let lookup = json!({"actor": "ann", "targets": posts.iter().sample(&mut random, how_many)});
        let list = random.random_bool(0.5).then(|| format!("/v1/like/actors/ann/targets?limit={how_many}"));
        let mut seen = Vec::new();
        for (proxy, api) in &ingests {
            for command in &plant {
                stack.cache.query::<()>(command).await;
            }
            let mut answer = Value::Null;
            let read = async {
                answer = match &list {
                    Some(list) => api.get(list).await.ok(),
                    None => api.post("/v1/like/lookup", lookup.clone()).await.ok(),
                };
            };
            let scripts = proxy.count_during(points::cache_script(), read).await;
            seen.push((answer, scripts));
        }
        let [(peeked, scripts_beside_peek), (scripted, scripts)] = &seen[..] else { unreachable!() };
        assert_eq!(peeked, scripted, "{list:?} or {lookup}");
        assert!(*scripts > 0);
        answered_by_a_peek += u32::from(*scripts_beside_peek == 0);
    }
    assert!(answered_by_a_peek > 0);
}

/// The commands that plant it.
fn random_cache(random: &mut StdRng, set: &str, posts: &[String], counters: &[String]) -> Vec<redis::Cmd> {
    let stamp = |random: &mut StdRng| *STAMPS.choose(random).unwrap();
    let floor = match random.random_range(0..3) {
        0 => None,
        1 => Some("\u{1}".to_owned()),
        _ => Some(format!("\u{1}{}:{}", stamp(random), posts.choose(random).unwrap())),
    };
    let mut members = Vec::from_iter(floor.map(|floor| (0, floor)));
    for post in posts {
        let scores = [None, Some(ABSENT), Some(-stamp(random)), Some(stamp(random)), Some(stamp(random))];
        members.extend(scores.choose(random).unwrap().map(|score| (score, post.clone())));
    }
    let mut commands = vec![redis::cmd("DEL").arg(set).arg(counters).clone()];
    if !members.is_empty() {
        commands.push(redis::cmd("ZADD").arg(set).arg(members).clone());
    }
    for counter in counters {
        if random.random_bool(0.8) {
            commands.push(redis::cmd("SET").arg(counter).arg(random.random_range(0..5)).clone());
        }
    }
    commands
}
