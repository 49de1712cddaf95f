//! Keys, and keeping secrets secret.

use reqwest::Method;
use serde_json::json;

use crate::harness::*;

const KEYS: [(&str, &str); 3] = [
    ("READ_KEYS", "s3cret-read, s3cret-read-next"),
    ("API_KEYS", "s3cret-api,s3cret-api-next"),
    ("ADMIN_KEYS", "s3cret-admin"),
];

/// Each key, and how much it may do.
const CALLERS: [(&str, u8); 8] = [
    ("", 0),
    ("s3cret-wrong", 0),
    ("s3cret-api-nex", 0),
    ("s3cret-read", 1),
    ("s3cret-read-next", 1),
    ("s3cret-api", 2),
    ("s3cret-api-next", 2),
    ("s3cret-admin", 3),
];

fn needed_for(method: &str, route: &str) -> u8 {
    match (method, route) {
        ("get", "/healthz" | "/readyz" | "/metrics") => 0,
        ("get", "/v1/{relation}/actors/{actor}/targets/{target}")
        | ("get", "/v1/{relation}/actors/{actor}" | "/v1/{relation}/actors/{actor}/targets")
        | ("get", "/v1/{relation}/targets/{target}" | "/v1/{relation}/targets/{target}/actors")
        | ("post", "/v1/{relation}/lookup")
        | ("get", "/v1/changes") => 1,
        ("put" | "delete", "/v1/{relation}/actors/{actor}/targets/{target}") | ("post", "/v1/events") => 2,
        ("get", "/v1/status" | "/v1/purges" | "/v1/purges/{id}") | ("post", "/v1/purges") => 3,
        _ => panic!("decide who may call {method} {route}, and add it here"),
    }
}

#[tokio::test]
async fn every_route_lets_in_exactly_the_keys_that_it_should() {
    let stack =
        Stack::new(&[&KEYS[..], &[("LOG_LEVEL", "debug"), ("CHANGES_RETENTION", "1h")]].concat()).await;
    let (api, consumer) = stack.both().await;
    let spec = api.get("/openapi.json").await.ok();
    for (route, methods) in spec["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let path =
                route.replace("{relation}", "like").replace("{actor}", "ann").replace("{target}", "17");
            for (key, level) in CALLERS {
                let mut request = api.request(method.to_uppercase().parse().unwrap(), &path);
                if method == "post" {
                    request = request.json(&match &*path {
                        "/v1/events" => json!({"events": []}),
                        "/v1/purges" => json!({"nodes": [{"relation": "like", "role": "actor", "id": "cy"}]}),
                        _ => json!({"targets": []}),
                    });
                }
                let reply = Reply::of(if key.is_empty() { request } else { request.bearer_auth(key) }).await;
                assert!(!reply.text.contains("s3cret"));
                match level {
                    _ if level >= needed_for(method, route) => {
                        let expected = if route.ends_with("{id}") { 404..=404 } else { 200..=202 };
                        assert!(expected.contains(&reply.status), "{method} {route} {key}: {reply:?}")
                    }
                    0 => drop(reply.problem(401, "unauthorized")),
                    _ => drop(reply.problem(403, "forbidden")),
                }
            }
        }
    }
    api.get("/v1/no/such/route/at/all").await.problem(401, "unauthorized");
    assert_eq!(
        Reply::of(api.request(Method::HEAD, "/v1/status").bearer_auth("s3cret-api")).await.status,
        403
    );
    assert_eq!(api.get("/docs").await.status, 200);
    assert_contains(&api.log(), "/v1/status");
    assert!(!(api.log() + &consumer.log()).contains("s3cret"));
}

#[tokio::test]
async fn with_no_key_ingest_stays_on_loopback() {
    let stack = Stack::new(&[("LISTEN", "0.0.0.0:1"), ("API_KEYS", "")]).await;
    assert_contains(&stack.run(&["ingest"]).await.refusal(), "--insecure-no-auth");
    assert_contains(&stack.run(&["ingest", "--api-keys", " "]).await.refusal(), "holds no key");
    // With a key or the flag it gets as far as Redis, which is missing so that nothing ever listens.
    let no_redis = format!("redis://127.0.0.1:{}", free_port());
    for allowed in ["--insecure-no-auth", "--read-keys=k"] {
        assert_contains(
            &stack.run(&["ingest", allowed, "--redis-url", &no_redis]).await.refusal(),
            "cannot use Redis",
        );
    }
}

#[tokio::test]
async fn no_secret_reaches_help_or_an_error() {
    let stack = Stack::new(&[]).await;
    let (redis, mysql, database) = (stack.redis.port(), stack.db.port, &stack.db.name);
    let file = stack.folder.path().join("settings.toml");
    std::fs::write(&file, "api_keys = \"s3cret\nmysql_url = s3cret").unwrap();
    let file = file.to_str().unwrap();
    let secrets = [
        &KEYS[..],
        &[("MYSQL_URL", "mysql://app:s3cret@127.0.0.1/app"), ("REDIS_URL", "redis://:s3cret@127.0.0.1")],
    ]
    .concat();
    let mut outputs = vec![
        run(likestream(&["ingest", "--help"], &secrets)).await,
        run(likestream(&["dev", "-h"], &secrets)).await,
        run(likestream(&["mysql://a:s3cret@b/c"], &[])).await,
    ];
    for arguments in [
        format!("--mysql-url mysql://root:s3cret@127.0.0.1:{mysql}/{database}"),
        format!("--mysql-url mysql://root:1/s3cret@127.0.0.1:{mysql}/{database}"),
        format!("--mysql-url root:s3cret@tcp(127.0.0.1:{mysql})/{database}"),
        format!("--mysql-url postgres://root:s3cret@127.0.0.1:{mysql}/{database}"),
        format!("--redis-url redis://nobody:s3cret@127.0.0.1:{redis}"),
        format!("--redis-url redis://:s3cret#@127.0.0.1:{redis}"),
        format!("--redis-url http://:s3cret@127.0.0.1:{redis}"),
        format!("--config {file}"),
        "--api-keys first s3cret".into(),
        "--api-key=s3cret".into(),
        "--api-keys --s3cret --set-cap 0".into(),
        "--api-keys s3creté".into(),
        "--listen s3cret".into(),
    ] {
        let finished =
            stack.run(&[&["ingest"][..], &arguments.split(' ').collect::<Vec<_>>()].concat()).await;
        assert!(matches!(finished.code, Some(1 | 2)), "{arguments}: {finished:?}");
        outputs.push(finished);
    }
    for finished in outputs {
        let text = finished.stdout + &finished.stderr;
        assert!(!text.is_empty() && !text.contains("s3cret"), "{text}");
    }
}
