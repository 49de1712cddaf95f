//! The baseline `bulk`: the crowd's rows and counts, written straight to MySQL. It can do no less for them.

use sqlx::{AssertSqlSafe, Connection};

use super::load::Ledger;
use super::site::Site;
use super::workload::{Population, crowd_member};

const LIKES_PER_TRANSACTION: usize = 2000;

pub async fn write_crowd(site: &Site, database: &str, population: Population) -> anyhow::Result<Ledger> {
    let post = population.new_post;
    let mut crowd: Vec<u64> = (0..population.actors).map(|turn| crowd_member(turn, population)).collect();
    let mut mysql = site.mysql(database).await?;
    for actors in crowd.chunks_mut(LIKES_PER_TRANSACTION) {
        actors.sort_unstable();
        let edges: Vec<String> =
            actors.iter().map(|actor| format!("('like','{actor}','{post}',UTC_TIMESTAMP(6))")).collect();
        let counts: Vec<String> =
            actors.iter().map(|actor| format!("('like','actor','{actor}',1)")).collect();
        let transaction = format!(
            "BEGIN; INSERT INTO likestream_edges VALUES {}; \
             INSERT INTO likestream_counts VALUES {}, ('like','target','{post}',{}) \
             ON DUPLICATE KEY UPDATE count = count + VALUES(count); COMMIT",
            edges.join(","),
            counts.join(","),
            actors.len()
        );
        sqlx::raw_sql(AssertSqlSafe(transaction)).execute(&mut mysql).await?;
    }
    mysql.close().await?;
    Ok(Ledger {
        states: crowd.iter().map(|&actor| ((actor, post), Some(true))).collect(),
        edges_added: crowd.len() as i64,
        ..Ledger::default()
    })
}
