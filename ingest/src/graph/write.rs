use std::collections::BTreeMap;
use std::sync::OnceLock;

use likestream_common::redis::{Load, Outcome, Question, Ticket, WriteRequest, Written};
use likestream_common::{Change, Generation, Id, Node, Role, StoreError, StoreResult};

use super::gather::Call;
use super::servers::Servers;
use super::{Failure, Graph};

pub struct Writes;

impl Call for Writes {
    type Job = WriteRequest;
    type Reply = (Ticket, Vec<Outcome>);

    const LANES: usize = 2;
    const CAPACITY: usize = 500;

    fn weight(request: &WriteRequest) -> usize {
        // Installing a row costs Redis about a tenth of a write.
        request.changes.len() + request.loads.iter().map(Load::rows).sum::<usize>() / 10
    }

    async fn run(servers: &Servers, requests: &[WriteRequest]) -> StoreResult<Vec<Self::Reply>> {
        let (ticket, outcomes) = servers.store.redis.write(requests, servers.cache, servers.limits()).await?;
        Ok(outcomes.into_iter().map(|outcomes| (ticket, outcomes)).collect())
    }
}

/// A change's result, once it has one. It outlives an attempt, so that no change is applied twice.
type Slot = OnceLock<(Generation, Written)>;

impl Graph {
    /// Applies the changes. With `committed`, returns only once their resulting states are in MySQL.
    pub async fn write(&self, changes: &[Change], committed: bool) -> Result<Vec<Written>, Failure> {
        let slots: Vec<Slot> = changes.iter().map(|_| Slot::new()).collect();
        self.when_open(|| self.fill_slots(changes, &slots, committed)).await?;
        let results: Vec<(Generation, Written)> = slots.into_iter().filter_map(Slot::into_inner).collect();
        if committed {
            self.wait_until_durable(changes, &results).await?;
        }
        Ok(results.into_iter().map(|(_, written)| written).collect())
    }

    async fn fill_slots(&self, changes: &[Change], slots: &[Slot], is_urgent: bool) -> Result<(), Failure> {
        let mut loads = Vec::new();
        loop {
            let open = changes.iter().zip(slots).filter(|(_, slot)| slot.get().is_none());
            let (changes, slots): (Vec<Change>, Vec<&Slot>) =
                open.map(|(change, slot)| (change.clone(), slot)).unzip();
            if changes.is_empty() {
                return Ok(());
            }
            let (request, (ticket, outcomes)) =
                self.writes.submit(WriteRequest { changes, loads, is_urgent }).await?;
            let mut refusal = None;
            for (slot, outcome) in slots.iter().zip(&outcomes) {
                match *outcome {
                    Outcome::Written(written) => {
                        if written.changed { &self.changed } else { &self.unchanged }.increment(1);
                        let _ = slot.set((ticket.generation, written));
                    }
                    Outcome::Miss { .. } => {}
                    Outcome::Full => refusal = Some(StoreError::Full),
                    Outcome::Closed => refusal = Some(StoreError::Closed),
                }
            }
            if let Some(refusal) = refusal {
                return Err(refusal.into());
            }
            let unknown = unknown_of(&request.changes, &outcomes);
            loads = request.loads;
            if loads.is_empty() {
                self.count_cache_use(unknown.size() == 0);
            }
            if unknown.size() > 0 {
                loads.push(self.load(ticket, unknown).await?);
            }
        }
    }
}

fn unknown_of(changes: &[Change], outcomes: &[Outcome]) -> Question {
    let mut counts = Vec::new();
    let mut pairs = BTreeMap::<Node, Vec<Id>>::new();
    for (Change { pair, .. }, outcome) in changes.iter().zip(outcomes) {
        let Outcome::Miss { pair: is_pair_unknown, actor_count, target_count } = *outcome else { continue };
        if is_pair_unknown {
            pairs.entry(pair.node(Role::Actor)).or_default().push(pair.target.clone());
        }
        counts.extend(actor_count.then(|| pair.node(Role::Actor)));
        counts.extend(target_count.then(|| pair.node(Role::Target)));
    }
    counts.sort_unstable();
    counts.dedup();
    Question { counts, pairs: pairs.into_iter().collect() }
}
