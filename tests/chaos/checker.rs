//! Decides whether what clients saw of one pair is linearizable: whether every call can be given one
//! moment between its start and its end at which it took effect.
//!
//! It goes through starts and ends in time order, and keeps every world that explains them so far.

use std::collections::HashSet;

/// Whether a pair is linked, and if so, a number for its `created_at`.
pub type Seen = Option<u64>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Read(Seen),
    /// A read that shows a link with no time, because a queued write waits.
    ReadUntimed,
    Write {
        result: Seen,
        changed: bool,
        committed: bool,
    },
    /// A write that got a 202, which says nothing of the state before.
    Queued {
        linked: bool,
    },
    /// A write that got a 503 or no answer. It may take effect once, at any later time, or never.
    Unanswered {
        linked: bool,
    },
    /// A fault that loses Redis's data. The pair may fall back, unless nothing has changed since
    /// its last `committed` write.
    Loss,
}

/// `start` and `end` are ticks of one counter that all clients share.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub start: u64,
    pub end: u64,
    pub call: Call,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum State {
    Unlinked,
    Linked(u64),
    /// Linked by a call whose `created_at` nobody has seen yet.
    LinkedUnseen,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct World {
    state: State,
    may_fall_back: bool,
    /// Calls under way that have taken effect.
    done: Vec<usize>,
    /// Unanswered unlinks and links that can still take effect.
    spare: [u32; 2],
}

impl World {
    fn showing(&self, seen: Seen) -> Option<Self> {
        let state = seen.map_or(State::Unlinked, State::Linked);
        (self.state == state || (self.state == State::LinkedUnseen && seen.is_some()))
            .then(|| Self { state, ..self.clone() })
    }

    fn changed_to(&self, state: State) -> Self {
        Self { state, may_fall_back: true, ..self.clone() }
    }

    fn after(&self, call: Call) -> Vec<Self> {
        match call {
            Call::Read(seen) => self.showing(seen).into_iter().collect(),
            Call::ReadUntimed => Vec::from_iter((self.state != State::Unlinked).then(|| self.clone())),
            Call::Queued { linked } if linked == (self.state != State::Unlinked) => vec![self.clone()],
            Call::Queued { linked } => {
                vec![self.changed_to(if linked { State::LinkedUnseen } else { State::Unlinked })]
            }
            Call::Write { result, changed, committed } => {
                let flips = (self.state == State::Unlinked) == result.is_some();
                let next = match changed {
                    true => flips.then(|| self.changed_to(result.map_or(State::Unlinked, State::Linked))),
                    false => self.showing(result),
                };
                next.map(|world| Self { may_fall_back: world.may_fall_back && !committed, ..world })
                    .into_iter()
                    .collect()
            }
            Call::Loss if self.may_fall_back => {
                vec![self.changed_to(State::Unlinked), self.changed_to(State::LinkedUnseen)]
            }
            Call::Loss => vec![self.clone()],
            Call::Unanswered { .. } => unreachable!("these are kept as spares"),
        }
    }

    fn after_spare(&self) -> Option<Self> {
        let links = self.state == State::Unlinked;
        let mut next = self.changed_to(if links { State::LinkedUnseen } else { State::Unlinked });
        next.spare[usize::from(links)] = self.spare[usize::from(links)].checked_sub(1)?;
        Some(next)
    }

    /// Whether this world can explain all that the other can.
    fn covers(&self, other: &Self) -> bool {
        self.state == other.state
            && self.done == other.done
            && self.may_fall_back >= other.may_fall_back
            && self.spare.iter().zip(other.spare).all(|(&own, theirs)| own >= theirs)
    }
}

/// On a violation, gives the call at whose end no explanation was left.
pub fn check(history: &[Record]) -> Result<(), Record> {
    let mut moments: Vec<(u64, usize)> = history
        .iter()
        .enumerate()
        .flat_map(|(index, record)| [(record.start, index), (record.end, index)])
        .collect();
    moments.sort_unstable();
    let mut worlds =
        vec![World { state: State::Unlinked, may_fall_back: false, done: Vec::new(), spare: [0; 2] }];
    let mut under_way = HashSet::new();
    for (tick, index) in moments {
        match (history[index].call, tick == history[index].start) {
            (Call::Unanswered { linked }, true) => {
                worlds.iter_mut().for_each(|world| world.spare[usize::from(linked)] += 1)
            }
            (Call::Unanswered { .. }, false) => {}
            (_, true) => drop(under_way.insert(index)),
            (_, false) => {
                worlds = finish(worlds, index, &under_way, history);
                under_way.remove(&index);
                if worlds.is_empty() {
                    return Err(history[index]);
                }
            }
        }
    }
    Ok(())
}

/// All worlds in which the call has taken effect, after any others that were under way.
fn finish(worlds: Vec<World>, ending: usize, under_way: &HashSet<usize>, history: &[Record]) -> Vec<World> {
    let (mut queue, mut visited, mut finished) =
        (std::collections::VecDeque::from(worlds), Vec::<World>::new(), Vec::<World>::new());
    while let Some(mut world) = queue.pop_front() {
        if let Some(position) = world.done.iter().position(|&index| index == ending) {
            world.done.remove(position);
            if !finished.iter().any(|other| other.covers(&world)) {
                finished.retain(|other| !world.covers(other));
                finished.push(world);
            }
        } else if !visited.iter().any(|other| other.covers(&world)) {
            for &index in under_way.iter().filter(|index| !world.done.contains(index)) {
                for mut next in world.after(history[index].call) {
                    next.done.push(index);
                    next.done.sort_unstable();
                    queue.push_back(next);
                }
            }
            queue.extend(world.after_spare());
            visited.push(world);
        }
    }
    finished
}

fn in_sequence(calls: &[Call]) -> Vec<Record> {
    (0..).zip(calls).map(|(number, &call)| Record { start: 2 * number, end: 2 * number + 1, call }).collect()
}

const LINK: Call = Call::Write { result: Some(1), changed: true, committed: false };
const COMMITTED_REPEAT: Call = Call::Write { result: Some(1), changed: false, committed: true };
const UNLINK: Call = Call::Write { result: None, changed: true, committed: false };

#[test]
fn the_checker_refuses_stale_reads_double_changes_and_moving_times() {
    assert!(check(&in_sequence(&[LINK, Call::Read(Some(1)), UNLINK, Call::Read(None)])).is_ok());
    for last in [Call::Read(None), LINK, Call::Read(Some(2))] {
        assert!(check(&in_sequence(&[LINK, last])).is_err(), "{last:?}");
    }
}

#[test]
fn the_checker_has_a_queued_write_take_effect_at_once_and_never_again() {
    let queued = Call::Queued { linked: true };
    assert!(check(&in_sequence(&[queued, Call::ReadUntimed, Call::Read(Some(1)), UNLINK])).is_ok());
    assert!(check(&in_sequence(&[queued, Call::Read(None)])).is_err());
    assert!(check(&in_sequence(&[queued, UNLINK, Call::ReadUntimed])).is_err());
}

#[test]
fn the_checker_lets_overlapping_calls_take_either_order_but_not_both() {
    let slow_link = Record { start: 0, end: 9, call: LINK };
    let read = |start, seen| Record { start, end: start + 1, call: Call::Read(seen) };
    assert!(check(&[slow_link, read(1, None), read(3, Some(1))]).is_ok());
    assert!(check(&[slow_link, read(1, Some(1)), read(3, None)]).is_err());
}

#[test]
fn the_checker_lets_an_unanswered_write_take_effect_late_but_only_once() {
    let late = [
        Call::Unanswered { linked: true },
        Call::Read(None),
        Call::Read(Some(7)),
        UNLINK,
        Call::Read(Some(8)),
    ];
    assert!(check(&in_sequence(&late[..4])).is_ok());
    assert!(check(&in_sequence(&late)).is_err());
}

#[test]
fn the_checker_lets_a_pair_fall_back_only_at_a_loss_and_not_past_a_committed_write() {
    assert!(check(&in_sequence(&[LINK, Call::Loss, Call::Read(None)])).is_ok());
    assert!(check(&in_sequence(&[LINK, Call::Loss, Call::Read(Some(1)), Call::Read(None)])).is_err());
    assert!(check(&in_sequence(&[LINK, COMMITTED_REPEAT, Call::Loss, Call::Read(None)])).is_err());
}
