//! Bad requests get a problem that names the cause, and change nothing.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;

fn like(actor: impl Into<Value>) -> Value {
    json!({"type": "like", "actor": actor.into(), "target": 1})
}

#[tokio::test]
async fn a_bad_path_is_refused() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    for (actor, cause) in
        [("%20a", "white space"), ("a%00", "control"), (&"x".repeat(256), "256 bytes"), ("%FF", "UTF-8")]
    {
        let detail = api.put(&format!("/v1/like/actors/{actor}/targets/1")).await.problem(400, "invalid_id");
        assert_contains(&detail, "actor");
        assert_contains(&detail, cause);
    }
    assert_contains(
        &api.put("/v1/lik/actors/a/targets/1").await.problem(404, "unknown_relation"),
        "like, follow",
    );
    assert_contains(&api.put("/v1/like/actors/100%/targets/1").await.problem(400, "invalid_id"), "%25");
    api.put("/v1/follow/actors/a/targets/a").await.problem(400, "self_link");
    api.get("/v2/nothing").await.problem(404, "not_found");
    let wrong_method = api.post("/v1/like/actors/a/targets/1", json!({})).await;
    wrong_method.problem(405, "method_not_allowed");
    assert_contains(wrong_method.headers["allow"].to_str().unwrap(), "PUT");
    assert_eq!(stack.cache.backlog().await, 0);
}

#[tokio::test]
async fn an_unknown_option_is_never_ignored() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    let edge = edge_path("like", "a", "1");
    for (reply, name) in [
        (api.put(&format!("{edge}?durable=1")).await, "durable"),
        (api.put(&format!("{edge}?durability=sure")).await, "durability"),
        (api.get(&format!("{edge}?durability=committed")).await, "durability"),
        (api.get("/v1/like/targets/1/actors?among=follow:%FF").await, "UTF-8"),
        (Reply::of(api.request(Method::DELETE, &edge).header("If-None-Match", "*")).await, "If-None-Match"),
        (api.get("/v1/like/targets/1?limit=5").await, "limit"),
        (api.get("/v1/like/targets/1/actors?limit=0").await, "limit"),
        (api.get("/v1/like/targets/1/actors?limit=1001").await, "limit"),
        (api.get("/v1/like/targets/1/actors?among=ann").await, "among"),
        (api.get("/v1/like/targets/1/actors?among=friend:ann").await, "among"),
        (api.get("/v1/like/actors/a/targets?among=follow:ann").await, "among"),
        (api.post("/v1/events", json!({"events": [like("a")], "atomic": true})).await, "atomic"),
        (api.post("/v1/like/lookup", json!({"targets": [], "viewer": "a"})).await, "viewer"),
        (api.post("/v1/like/lookup", json!({"targets": [1], "reverse": true})).await, "reverse"),
        (
            Reply::of(api.request(Method::PUT, &edge).json(&json!({"durability": "committed"}))).await,
            "no body",
        ),
    ] {
        assert_contains(&reply.problem(400, "invalid_request"), name);
    }
    assert_eq!(stack.cache.backlog().await, 0);
}

#[tokio::test]
async fn a_batch_is_validated_whole_and_lists_each_bad_event() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    let events = json!([
        like("good"), like(""), like(1.5), {"type": "love", "actor": 1, "target": 2}, {"type": "like", "actor": 1},
        {"type": "follow", "actor": 1, "target": "1"}, {"type": "like", "actor": 1, "target": 2, "at": 3}, 7,
    ]);
    let reply = api.post("/v1/events", json!({ "events": events })).await;
    reply.problem(400, "invalid_request");
    let errors = reply.json()["errors"].as_array().unwrap().clone();
    let errors: Vec<Value> =
        errors.iter().map(|error| json!([error["index"], error["field"], error["code"]])).collect();
    let expected = json!([
        [1, "actor", "invalid_id"],
        [2, "actor", "invalid_id"],
        [3, "type", "unknown_relation"],
        [4, "target", "invalid_request"],
        [5, "target", "self_link"],
        [6, "at", "invalid_request"],
        [7, "", "invalid_request"],
    ]);
    assert_eq!(json!(errors), expected);
    assert_eq!(stack.cache.backlog().await, 0);
}

#[tokio::test]
async fn a_bad_body_is_refused() {
    let stack = Stack::new(&[]).await;
    let api = stack.ingest_alone().await;
    let post = |kind: &str, body: String| {
        Reply::of(api.request(Method::POST, "/v1/events").header("content-type", kind).body(body))
    };
    let nested = format!(r#"{{"events": {}}}"#, "[".repeat(100_000));
    for body in ["", "{", "[[]]", r#"{"events": 1}"#, r#"{"events": []} x"#, &nested] {
        post("application/json", body.into()).await.problem(400, "invalid_request");
    }
    let beyond_64_bits = r#"{"events": [{"type": "like", "actor": 18446744073709551616, "target": 1}]}"#;
    post("application/json", beyond_64_bits.into()).await.problem(400, "invalid_id");
    post("text/plain", r#"{"events": []}"#.into()).await.problem(415, "unsupported_media_type");
    post("application/json", " ".repeat(3 << 20)).await.problem(413, "too_large");
    api.post("/v1/events", json!({"events": vec![like("a"); 1001]})).await.problem(413, "too_large");
    api.post("/v1/like/lookup", json!({"targets": vec![1; 1001]})).await.problem(413, "too_large");
    assert_contains(
        &api.post("/v1/like/lookup", json!({"targets": [1, ".."]})).await.problem(400, "invalid_id"),
        "targets[1]",
    );
    assert_eq!(stack.cache.backlog().await, 0);

    assert_eq!(
        post("Application/JSON; charset=utf-8", r#"{"events": []}"#.into()).await.ok(),
        json!({"results": []})
    );
}
