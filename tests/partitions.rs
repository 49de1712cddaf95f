//! Changing the number of partitions, and moving to a cluster.

use crate::harness::*;

#[tokio::test]
async fn the_number_of_partitions_changes_only_when_drained_and_stopped_and_keeps_everything() {
    let stack = Stack::new(&[("FLUSH_INTERVAL", "1h"), ("RELEASE_DELAY", "1h")]).await;
    let change = async |count: &str| stack.run(&["migrate", "--partitions", count]).await;
    let (api, consumer) = stack.both().await;
    let actors = numbered("u", 40);
    api.events(actors.iter().map(|actor| ("like", actor, "17"))).await;
    assert_contains(&change("3").await.refusal(), "running");
    consumer.stop().await;
    assert_contains(&change("3").await.refusal(), "running");
    api.stop().await;
    assert_contains(&change("3").await.refusal(), "the backlog is 40");
    let consumer = stack.consumer().await;
    stack.run(&["drain"]).await.success();
    consumer.stop().await;

    // Going back to the first number must not bring its old cache back.
    for (round, count) in ["3", "8"].into_iter().enumerate() {
        change("5").await.success();
        assert_contains(&change(count).await.success(), &format!("{count} partitions"));
        assert_eq!(stack.cache.pinned().await, 0);
        let (api, consumer) = stack.both().await;
        assert_eq!(stack.cache.streams().await.len().to_string(), count);
        api.events(actors[round * 10..][..10].iter().map(|actor| ("unlike", actor, "17"))).await;
        stack.run(&["drain"]).await.success();
        let left = 30 - 10 * round as i64;
        assert_eq!((api.likes_of("17").await, stack.db.edge_count().await), (left, left));
        assert_eq!(consumer.metric("likestream_possible_losses_total").await, 0.0);
        tokio::join!(api.stop(), consumer.stop());
    }
    stack.db.assert_counts_are_exact().await;
}

#[tokio::test]
async fn a_drained_deployment_moves_from_one_server_to_a_cluster() {
    let stack = Stack::on(Topology::Single, &[]).await;
    let (api, consumer) = stack.both().await;
    api.events(numbered("u", 40).iter().map(|actor| ("like", actor, "17"))).await;
    api.stop().await;
    stack.run(&["drain"]).await.success();
    consumer.stop().await;

    let folder = scratch_folder();
    let cluster = RedisServers::start(Topology::CLUSTER, folder.path()).await;
    let url = cluster.url();
    let moved = [("REDIS_URL", url.as_str())];
    let (api, _consumer) = tokio::join!(stack.ingest_with(&moved), stack.consumer_with(&moved));
    assert_eq!(api.like_committed("ann", "17").await.ok()["target_count"], 41);
    stack.db.assert_counts_are_exact().await;
}
