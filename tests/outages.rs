//! A server is down or frozen. Requests are refused, logs stay short, and all goes on afterwards.

use nix::sys::signal::Signal;

use crate::harness::*;

fn count_lines(service: &Service, text: &str) -> usize {
    service.log().lines().filter(|line| line.contains(text)).count()
}

#[tokio::test]
async fn while_mysql_is_down_the_cache_decides_what_it_can() {
    let mut stack = Stack::with_own_mysql(&[("CACHE_TTL", "1h")]).await;
    let (api, consumer) = stack.both().await;
    api.events([("like", "ann", "warm"), ("like", "bo", "other")]).await;
    stack.flushed().await;
    stack.kill_mysql();

    assert_eq!(api.like("bo", "warm").await["target_count"], 2);
    assert!(api.is_liked("bo", "warm").await);
    api.get("/readyz").await.ok();
    for _ in 0..20 {
        assert_contains(&api.get("/v1/like/targets/cold").await.problem(503, "unavailable"), "MySQL");
        api.put(&edge_path("like", "stranger", "warm")).await.problem(503, "unavailable");
    }
    api.like_committed("ann", "other").await.problem(503, "not_committed_yet");
    let has_problem = async |text| api.get("/v1/status").await.ok()["problems"].to_string().contains(text);
    assert!(has_problem("MySQL does not answer").await);
    eventually("the consumer has retried", async || {
        consumer.get("/metrics").await.text.contains(r#"reason="mysql""#)
    })
    .await;
    let status = stack.status().await;
    assert_eq!(status["backlog"], 2);
    assert_contains(&status["problems"].to_string(), "MySQL does not answer");

    stack.start_mysql().await;
    stack.flushed().await;
    assert_eq!(stack.db.edge_count().await, 4);
    assert_eq!(api.likes_of("cold").await, 0);
    for service in [&api, &consumer] {
        service.logs("outage ended").await;
        assert_eq!((count_lines(service, "outage began"), count_lines(service, "outage ended")), (1, 1));
        assert!(service.log().lines().count() < 12);
    }
    assert_eq!(stack.cache.open_generation().await, Some(1));
}

#[tokio::test]
async fn a_frozen_mysql_gets_a_refusal_and_holds_no_connection_for_ever() {
    let mut stack = Stack::with_own_mysql(&[]).await;
    let (patient, _consumer) = stack.both().await;
    let api = stack.ingest_with(&[("STORE_TIMEOUT", "500ms")]).await;
    patient.like("ann", "warm").await;
    stack.mysql.as_mut().unwrap().process.signal(Signal::SIGSTOP);
    for reply in futures_util::future::join_all(
        (0..40).map(async |post| api.get(&format!("/v1/like/targets/{post}")).await),
    )
    .await
    {
        reply.problem(503, "unavailable");
    }
    assert_eq!(patient.likes_of("warm").await, 1);
    stack.mysql.as_mut().unwrap().process.signal(Signal::SIGCONT);
    eventually("cold reads work", async || api.get("/v1/like/targets/cold").await.status == 200).await;
}

#[tokio::test]
async fn while_redis_is_down_or_frozen_requests_are_refused() {
    let mut stack = Stack::new(&[("STORE_TIMEOUT", "1s")]).await;
    let (api, consumer) = stack.both().await;
    let path = edge_path("like", "ann", "17");
    stack.redis.signal(Signal::SIGSTOP);
    api.put(&path).await.problem(503, "unavailable");
    api.get("/readyz").await.problem(503, "unavailable");
    stack.redis.signal(Signal::SIGKILL);
    for _ in 0..20 {
        api.put(&path).await.problem(503, "unavailable");
        api.get(&path).await.problem(503, "unavailable");
    }
    api.get("/healthz").await.ok();
    assert_eq!(api.metric(r#"likestream_outage{part="redis"}"#).await, 1.0);
    consumer.logs("outage began").await;

    stack.start_redis(&[]).await;
    eventually("a write is committed", async || api.like_committed("ann", "17").await.status == 200).await;
    for service in [&api, &consumer] {
        service.logs(r#"outage ended part="redis""#).await;
        assert_eq!(count_lines(service, r#"outage began part="redis""#), 1);
    }
}
