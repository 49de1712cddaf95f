//! The cut-over guide, with its own commands, on a table that is being written to.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use rand::RngExt;
use tokio::sync::Mutex;

use crate::harness::*;

const GUIDE: &str = "docs/cut-over.md";
const OLD_PAIRS: &str =
    "SELECT DISTINCT CONCAT('like ', user_id, ' ', post_id) FROM likes WHERE user_id + post_id IS NOT NULL";

#[derive(Default)]
struct Application {
    writes_to_both: AtomicBool,
    hold: Mutex<()>,
    clicks: AtomicU32,
}

impl Application {
    async fn run(&self, stack: &Stack, api: &Api) {
        let mut random = seeded();
        loop {
            let _turn = self.hold.lock().await;
            let (user, post, is_like) =
                (random.random_range(0..40), random.random_range(0..20), random.random());
            stack.db.execute(&match is_like {
                true => format!("INSERT INTO likes (user_id, post_id, created_at) VALUES ({user}, {post}, UTC_TIMESTAMP())"),
                false => format!("DELETE FROM likes WHERE user_id = {user} AND post_id = {post}"),
            })
            .await;
            if self.writes_to_both.load(Relaxed) {
                let path = edge_path("like", &user.to_string(), &post.to_string());
                if is_like { api.put(&path).await } else { api.delete(&path).await }.ok();
            }
            self.clicks.fetch_add(1, Relaxed);
        }
    }

    async fn goes_on(&self) {
        let before = self.clicks.load(Relaxed);
        eventually("users have clicked", async || self.clicks.load(Relaxed) > before + 60).await;
    }
}

async fn old_pairs(stack: &Stack) -> Vec<String> {
    let mut pairs = stack.db.rows(OLD_PAIRS).await.concat();
    pairs.sort();
    pairs
}

#[tokio::test]
async fn the_guide_moves_a_live_table_over_and_back() {
    let stack = Stack::new(&[]).await;
    let (api, _consumer) = stack.both().await;
    let rows: Vec<String> =
        (0..900).map(|row| format!("({}, {}, '2020-01-{:02}')", row % 41, row % 15, 28 - row / 40)).collect();
    stack.db.execute(&format!(
        "CREATE TABLE likes (id INT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT, post_id BIGINT, created_at DATETIME); \
         INSERT INTO likes (user_id, post_id, created_at) VALUES {}, (NULL, 1, NULL), (1, NULL, NULL), (99, 1, NULL)",
        rows.join(", ")
    ))
    .await;
    let blocks = code_blocks(GUIDE, "sh").concat();
    let commands: Vec<Vec<&str>> = blocks
        .lines()
        .filter_map(|line| line.trim().strip_prefix("likestream "))
        .map(|line| line.split(" >").next().unwrap().split(' ').collect())
        .collect();
    let [import, sync, compare, export] = &commands[..] else { panic!("{commands:?}") };

    let application = Application::default();
    let steps = async {
        assert_contains(&stack.run(import).await.success(), "2 refused");
        application.goes_on().await;
        application.writes_to_both.store(true, Relaxed);
        application.goes_on().await;

        let held = application.hold.lock().await;
        let differences = stack.run(compare).await;
        assert_eq!(differences.code, Some(1));
        assert_contains(&differences.stdout, "is only in likestream");
        assert_contains(&stack.run(sync).await.success(), "Removing");
        assert_contains(&stack.run(compare).await.success(), "no differences");
        drop(held);
        application.goes_on().await;
        application.hold.lock().await
    };
    let _stopped = tokio::select! {
        stopped = steps => stopped,
        () = application.run(&stack, &api) => unreachable!(),
    };
    stack.run(compare).await.success();
    assert_eq!(stack.db.edges().await, old_pairs(&stack).await);
    assert_eq!(
        api.get(&edge_path("like", "40", "10")).await.ok()["created_at"],
        "2020-01-12T00:00:00.000000Z"
    );
    stack.run(&["verify"]).await.success();

    api.like("500", "1").await;
    api.unlike("99", "1").await;
    assert_contains(&stack.run(export).await.success(), "\n500,1,");
    stack.db.execute(&code_blocks(GUIDE, "sql").concat()).await;
    assert_eq!(stack.db.edges().await, old_pairs(&stack).await);
}
