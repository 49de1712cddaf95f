//! Racing clients, real processes and seeded faults. The seed fixes the faults and each client's
//! choices; the machine decides how they interleave.
//!
//! `CHAOS_FAULTS` and `CHAOS_WRITES` make the run longer.

mod checker;
mod clients;
mod faults;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use self::checker::{Call, Record};
use self::clients::{Client, History, Pair, seen};
use self::faults::{Deployment, faults_for};
use crate::harness::*;

const CLIENTS: usize = 12;

#[tokio::test(flavor = "multi_thread")]
async fn every_pair_is_linearizable_and_all_agrees_at_rest() {
    let kinds = faults_for(Topology::from_environment());
    let faults = number_from_environment("CHAOS_FAULTS").unwrap_or(kinds.len() as u64);
    let writes = number_from_environment("CHAOS_WRITES").unwrap_or(10_000);
    let mut random = seeded();
    let mut deployment = Deployment::start(StdRng::from_rng(&mut random)).await;
    let history = Arc::new(History::default());
    let client = |_| Client {
        apis: deployment.apis(),
        history: history.clone(),
        random: StdRng::from_rng(&mut random),
    };
    let clients: Vec<_> = (0..CLIENTS).map(client).map(|client| tokio::spawn(client.run())).collect();

    let (mut suffered, mut deck) = (BTreeMap::new(), Vec::new());
    let acknowledged = || history.acknowledged_writes.load(SeqCst);
    while suffered.values().sum::<u64>() < faults || acknowledged() < writes {
        if deck.is_empty() {
            deck = kinds.clone();
            deck.shuffle(&mut random);
        }
        let fault = deck.pop().unwrap();
        *suffered.entry(fault).or_default() += u64::from(deployment.suffer(fault, &history).await);
        deployment.assert_all_alive();
        // Now and then the next fault strikes while the service is still getting over this one.
        if random.random_bool(0.75) {
            let enough = acknowledged() + writes * 4 / 3 / faults;
            let is_stuck = || clients.iter().any(tokio::task::JoinHandle::is_finished);
            eventually("writes are acknowledged again", async || acknowledged() >= enough || is_stuck())
                .await;
            if is_stuck() {
                break;
            }
        }
    }
    history.is_over.store(true, SeqCst);
    for client in clients {
        client.await.unwrap();
    }

    check_at_rest(&deployment, &history).await;
    deployment.assert_all_alive();
    let pairs = check_histories(&history);
    let (unanswered, total) = (history.unanswered_writes.load(SeqCst), suffered.values().sum::<u64>());
    println!(
        "{} acknowledged and {unanswered} unanswered writes on {pairs} pairs; {total} faults: {suffered:?}",
        acknowledged()
    );
}

/// Rows, counts and lists must agree. What MySQL holds is recorded as a last read of every pair.
async fn check_at_rest(deployment: &Deployment, history: &History) {
    let (stack, api) = (&deployment.stack, &deployment.apis()[0]);
    api.ready().await;
    stack.flushed().await;
    eventually("all nodes are released", async || stack.cache.pinned().await == 0).await;
    stack.db.assert_counts_are_exact().await;
    stack.run(&["verify"]).await.success();

    let start = history.tick();
    let rows = stack.db.timed_edges().await;
    let times: HashMap<Pair, &str> =
        rows.iter().map(|row| ((row[1].parse().unwrap(), row[2].parse().unwrap()), &*row[3])).collect();
    let pairs: Vec<Pair> = history.by_pair.lock().unwrap().keys().copied().collect();
    assert!(times.keys().all(|pair| history.by_pair.lock().unwrap().contains_key(pair)));
    let mut lists = BTreeMap::<(&str, &str, u64), Vec<(String, String)>>::new();
    for pair @ (actor, target) in pairs {
        let time = times.get(&pair).copied();
        history.record(pair, start, Call::Read(seen(time)));
        for (node, peer) in [(("actor", "targets", actor), target), (("target", "actors", target), actor)] {
            lists.entry(node).or_default().extend(time.map(|time| (time.to_owned(), peer.to_string())));
        }
    }
    for ((role, peers, id), mut list) in lists {
        list.sort_by(|left, right| right.cmp(left));
        assert_eq!(
            api.count("like", role, &id.to_string()).await,
            list.len() as i64,
            "the count of {role} {id}"
        );
        assert_eq!(
            api.walk(&format!("/v1/like/{role}s/{id}/{peers}"), 7).await,
            list,
            "the list of {role} {id}"
        );
    }
}

fn check_histories(history: &History) -> usize {
    let (by_pair, losses) = (history.by_pair.lock().unwrap(), history.losses.lock().unwrap());
    for (pair, records) in by_pair.iter() {
        let mut records: Vec<Record> = [&records[..], &losses[..]].concat();
        if let Err(culprit) = checker::check(&records) {
            records.retain(|record| record.start < culprit.end);
            records.sort_by_key(|record| record.start);
            let recent: Vec<String> =
                records.iter().rev().take(30).rev().map(|record| format!("{record:?}")).collect();
            panic!("pair {pair:?} is not linearizable at {culprit:?}, after:\n{}", recent.join("\n"));
        }
    }
    by_pair.len()
}
