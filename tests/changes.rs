//! The change feed.

use likestream_ops::servers::Process;

use crate::harness::*;

const ON: (&str, &str) = ("CHANGES_RETENTION", "1h");
const NOTHING: [&str; 0] = [];

#[tokio::test]
async fn only_the_net_change_of_a_batch_is_told() {
    let stack = Stack::new(&[ON, ("FLUSH_INTERVAL", "1h")]).await;
    let ((api, _consumer), mut reader) = (stack.both().await, Reader::default());
    let liked = api.like_committed("ann", "17").await.ok();
    assert_eq!(api.get("/v1/changes").await.ok()["items"][0]["at"], liked["created_at"]);
    assert_eq!(reader.read(&api, "").await, ["+like ann 17"]);

    api.events([
        ("unlike", "ann", "17"),
        ("like", "ann", "17"),
        ("like", "bo", "17"),
        ("unlike", "bo", "17"),
    ])
    .await;
    stack.run(&["drain"]).await.success();
    assert_eq!(reader.read(&api, "").await, NOTHING);
    api.purged(&api.start_purge(&[["like", "target", "17"]]).await).await;
    assert_eq!(reader.read(&api, "").await, ["-like ann 17"]);
}

#[tokio::test]
async fn a_batch_that_is_delivered_again_is_told_once() {
    let stack = Stack::new(&[ON]).await;
    let api = stack.ingest_alone().await;
    api.like("ann", "17").await;
    let (proxy, url) = stack.redis_proxy().await;
    let mut acknowledgement = proxy.trap(points::acknowledge(), Hold::Request);
    let consumer = stack.consumer_with(&[("REDIS_URL", &url)]).await;
    acknowledgement.sprung().await;
    drop((consumer, acknowledgement));
    assert_eq!((stack.db.edge_count().await, stack.cache.backlog().await), (1, 1));
    let _consumer = stack.consumer().await;
    stack.flushed().await;
    assert_eq!(Reader::default().read(&api, "").await, ["+like ann 17"]);
}

#[tokio::test]
async fn a_slow_commit_is_not_overtaken() {
    let stack = Stack::new(&[ON]).await;
    let (api, mut reader) = (stack.ingest_alone().await, Reader::default());
    api.like("ann", "17").await;
    let (proxy, url) = stack.mysql_proxy().await;
    let mut slow = proxy.trap(points::FEED_APPEND, Hold::Request);
    let _first = stack.consumer_with(&[("MYSQL_URL", &url)]).await;
    slow.sprung().await;

    let _second = stack.consumer().await;
    api.events(numbered("u", 20).iter().map(|actor| ("follow", actor, "bo"))).await;
    let waiting = "SELECT COUNT(*) FROM information_schema.processlist \
        WHERE db = DATABASE() AND info LIKE 'SELECT GREATEST(head%'";
    eventually("the other consumer has got as far", async || {
        stack.db.number(waiting).await + stack.db.edge_count().await > 0
    })
    .await;
    reader.replay(&api).await;
    slow.release();
    stack.flushed().await;
    assert_eq!(reader.replay(&api).await, stack.db.edges().await);
}

#[tokio::test]
async fn a_reader_can_start_now_keep_to_a_relation_and_wait() {
    let stack = Stack::new(&[ON]).await;
    let ((api, _consumer), mut reader) = (stack.both().await, Reader::default());
    api.put(&format!("{}?durability=committed", edge_path("follow", "early", "bo"))).await.ok();
    assert_eq!(reader.read(&api, "relation=follow&from=now").await, NOTHING);
    let writes = async {
        api.like_committed("ann", "17").await.ok();
        api.events([("follow", "ann", "bo"), ("follow", "ann", "cy")]).await;
    };
    let (heard, _) = tokio::join!(reader.read(&api, "relation=follow&wait=60&limit=1"), writes);
    assert_eq!(heard, ["+follow ann bo"]);
    assert_eq!(reader.read(&api, "relation=follow&wait=60s").await, ["+follow ann cy"]);
    assert_eq!(reader.read(&api, "relation=follow&wait=150ms").await, NOTHING);

    api.get(&reader.path("")).await.problem(400, "invalid_cursor");
    for parameters in ["wait=61", "wait=-1", "from=then", "relation=lik", "limit=0"] {
        api.get(&format!("/v1/changes?{parameters}")).await.problem(400, "invalid_request");
    }
}

#[tokio::test]
async fn a_shutdown_answers_the_readers_that_wait() {
    let stack = Stack::new(&[ON]).await;
    let _consumer = stack.consumer().await;
    let (proxy, url) = stack.mysql_proxy().await;
    let ingest = stack.ingest_with(&[("MYSQL_URL", &url)]).await;
    ingest.ready().await;
    let (api, mut look) = (ingest.api.clone(), proxy.trap(points::FEED_LOOK, Hold::Request));
    let stop = async {
        look.sprung().await;
        look.release();
        ingest.stop().await;
    };
    // Without the guard it would be cut off at the end of the grace time, or answered after a minute.
    let reply =
        tokio::time::timeout(PATIENCE / 2, async { tokio::join!(api.get("/v1/changes?wait=60"), stop).0 });
    assert_eq!(Reader::default().hear(&reply.await.unwrap()), NOTHING);
}

#[tokio::test]
async fn only_a_cursor_that_lost_changes_to_pruning_expires() {
    let stack = Stack::new(&[ON]).await;
    let (api, consumer) = stack.both().await;
    let (mut behind, mut current) = (Reader::default(), Reader::default());
    api.events(numbered("u", 2500).iter().map(|actor| ("like", actor, "17"))).await;
    stack.flushed().await;
    behind.read(&api, "limit=5").await;
    assert_eq!(current.replay(&api).await.len(), 2500);

    consumer.stop().await;
    let consumer = stack.consumer_with(&[("CHANGES_RETENTION", "1ms")]).await;
    eventually("all is pruned", async || {
        stack.db.number("SELECT COUNT(*) FROM likestream_changes").await == 0
    })
    .await;
    consumer.stop().await;
    let _consumer = stack.consumer().await;
    api.like_committed("ann", "17").await.ok();
    api.get(&behind.path("")).await.problem(410, "cursor_expired");
    assert_eq!(current.read(&api, "").await, ["+like ann 17"]);
    assert_eq!(Reader::default().read(&api, "from=oldest").await, ["+like ann 17"]);
}

#[tokio::test]
async fn a_cursor_from_after_a_restored_backup_expires() {
    let stack = Stack::new(&[ON]).await;
    let (api, _consumer) = stack.both().await;
    let (mut before, mut after) = (Reader::default(), Reader::default());
    api.like_committed("kept", "17").await.ok();
    before.replay(&api).await;
    stack.db.back_up().await;
    api.like_committed("lost", "17").await.ok();
    after.replay(&api).await;
    stack.flushed().await;
    let generation = stack.cache.open_generation().await.unwrap();
    stack.db.restore().await;
    stack.generation_passes(generation).await;

    api.like_committed("new", "17").await.ok();
    api.get(&after.path("")).await.problem(410, "cursor_expired");
    assert_eq!(before.replay(&api).await, ["like kept 17", "like new 17"]);
}

#[tokio::test]
async fn a_consumer_with_no_retention_leaves_no_silent_gap() {
    let stack = Stack::new(&[]).await;
    let ((api, consumer), mut reader) = (stack.both().await, Reader::default());
    api.like_committed("unheard", "17").await.ok();
    assert_contains(&api.get("/v1/changes").await.problem(404, "not_found"), "CHANGES_RETENTION");

    stack.consumer_with(&[ON]).await.stop().await;
    api.like_committed("ann", "17").await.ok();
    assert_eq!(reader.read(&api, "").await, ["+like ann 17"]);

    stack.db.execute("UPDATE likestream_change_log SET wanted_at = wanted_at - 60000000").await;
    consumer.logs("turned the change feed off").await;
    api.like_committed("bo", "17").await.ok();
    let _consumer = stack.consumer_with(&[ON]).await;
    api.get(&reader.path("")).await.problem(410, "cursor_expired");
}

#[tokio::test]
async fn the_documented_script_notifies_once_for_each_new_follower() {
    let stack = Stack::new(&[ON, ("FLUSH_INTERVAL", "1h")]).await;
    let (api, _consumer) = stack.both().await;
    let (folder, log) = (stack.folder.path(), stack.folder.path().join("notifications"));
    std::fs::write(folder.join("notify.mjs"), code_blocks("docs/changes.md", "js").concat()).unwrap();
    let start = || {
        let mut node = std::process::Command::new("node");
        node.arg("notify.mjs")
            .current_dir(folder)
            .env("LIKESTREAM", format!("http://127.0.0.1:{}", api.port));
        Process::spawn(node, &log).unwrap()
    };
    let read = |file: &str| std::fs::read_to_string(folder.join(file)).unwrap_or_default();

    for follower in ["ann", "cy"] {
        let _script = start();
        let clicks = ["follow", "unfollow"].into_iter().cycle().take(11).map(|kind| (kind, follower, "bo"));
        api.events(clicks.chain([("like", follower, "17"), ("unfollow", "ann", "cy")])).await;
        stack.run(&["drain"]).await.success();
        let end = api.get("/v1/changes?relation=follow&from=now").await.ok();
        eventually("the script has read all", async || end["next_cursor"] == read("cursor")).await;
    }
    assert_eq!(read("notifications"), "Dear bo, ann now follows you.\nDear bo, cy now follows you.\n");
}
