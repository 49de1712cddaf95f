//! Filling a database before a measurement, and checking it afterwards.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::ensure;
use likestream_common::mysql::{Mysql, Usage};
use likestream_common::{Id, Pair, Relation};
use rand::SeedableRng;
use rand::rngs::StdRng;
use sqlx::{AssertSqlSafe, Connection};

use super::load::Ledger;
use super::site::Site;
use super::workload::{FIRST_ID, Population, Skewed};
use crate::progress::Progress;

const ACTORS_PER_STATEMENT: usize = 2000;

/// Every actor gets the same number of likes, on skewed targets.
pub async fn fill(site: &Site, database: &str, population: Population) -> anyhow::Result<()> {
    let (targets, mut random) = (Skewed::new(population.targets), StdRng::seed_from_u64(0));
    let (mut mysql, mut progress) = (site.mysql(database).await?, Progress::new());
    for first in (0..population.actors).step_by(ACTORS_PER_STATEMENT) {
        let mut statement = String::from("INSERT INTO likestream_edges VALUES ");
        for actor in (first..population.actors).take(ACTORS_PER_STATEMENT) {
            let mut liked = BTreeSet::new();
            while liked.len() < Population::EDGES_PER_ACTOR as usize {
                liked.insert(targets.pick(&mut random));
            }
            for (year, target) in (2001..).zip(liked) {
                write!(
                    statement,
                    "('like','{}','{target}','{year}-01-01 0:0:0.{:06}'),",
                    FIRST_ID + actor,
                    actor % 1_000_000
                )?;
            }
        }
        statement.pop();
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut mysql).await?;
        progress.show_bar("Filling MySQL", first, population.actors);
    }
    for role in ["actor", "target"] {
        let counts = format!(
            "INSERT INTO likestream_counts SELECT 'like', '{role}', {role}, COUNT(*) FROM likestream_edges \
             FORCE INDEX (by_{role}) WHERE relation = 'like' GROUP BY {role}"
        );
        sqlx::raw_sql(AssertSqlSafe(counts)).execute(&mut mysql).await?;
    }
    sqlx::raw_sql("ANALYZE TABLE likestream_edges, likestream_counts").execute(&mut mysql).await?;
    Ok(mysql.close().await?)
}

/// The number of edges, which the targets' counts must add up to.
pub async fn count_edges(site: &Site, database: &str) -> anyhow::Result<i64> {
    let statement = "SELECT (SELECT COUNT(*) FROM likestream_edges), \
        (SELECT CAST(COALESCE(SUM(count), 0) AS SIGNED) FROM likestream_counts WHERE relation = 'like' AND role = 'target')";
    let mut mysql = site.mysql(database).await?;
    let (edges, counted): (i64, i64) = sqlx::query_as(statement).fetch_one(&mut mysql).await?;
    mysql.close().await?;
    ensure!(edges == counted, "MySQL holds {edges} edges, and its counts add up to {counted}");
    Ok(edges)
}

/// Fails unless MySQL holds every acknowledged state, and nothing besides.
pub async fn audit(site: &Site, database: &str, edges_before: i64, ledger: &Ledger) -> anyhow::Result<()> {
    let relation = Relation::parse("like").map_err(anyhow::Error::msg)?;
    let (mut pairs, mut states) = (Vec::new(), Vec::new());
    for (&(actor, target), &linked) in &ledger.states {
        let (actor, target) = (Id::parse(&actor.to_string())?, Id::parse(&target.to_string())?);
        pairs.push(Pair { relation: relation.clone(), actor, target });
        states.push(linked);
    }
    let mut session = Mysql::new(&site.servers(database), Usage::Work)?.greet().await?;
    let rows = session.edges(&pairs.iter().collect::<Vec<_>>()).await?;
    session.close().await;
    let wrong = rows.iter().zip(states).filter(|(row, linked)| *linked == Some(row.is_none())).count();
    ensure!(wrong == 0, "{wrong} pairs are not in MySQL as they were acknowledged");

    let (found, expected) = (count_edges(site, database).await?, edges_before + ledger.edges_added);
    ensure!(
        found.abs_diff(expected) <= ledger.refused_events,
        "MySQL holds {found} edges, and the acknowledged writes give {expected}"
    );
    Ok(())
}
