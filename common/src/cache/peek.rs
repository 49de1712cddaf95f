//! Reading what is cached with plain commands, at a fraction of what Lua costs for each value.
//!
//! The commands share a transaction with the script that checks the generation, so they are as atomic
//! as a script. Whatever goes wrong, the caller can still ask the scripts.

use std::sync::Arc;

use redis::{Cmd, FromRedisValue, Pipeline, Value};

use super::keys::Part;
use super::read::answer;
use super::script::{Script, script, unpack};
use super::{Answer, CachedPage, Question, Redis, Scope, Ticket};
use crate::settings::CacheSettings;
use crate::{Generation, Id, Link, Node, Stamp, StoreResult};

static TICKET: Script = script!("cache/ticket");

/// The floor of a complete set, and the start of any other; see `sets.lua`.
const COMPLETE: &str = "\u{1}";
const ABSENT: i64 = -1;

pub enum Peek {
    Values(Arc<Question>),
    FirstPage { node: Node, limit: usize },
}

pub enum Peeked {
    Values(Answer),
    FirstPage(CachedPage),
}

impl Redis {
    pub async fn ticket(&self, scope: Scope) -> StoreResult<Ticket> {
        self.call(scope, &TICKET, ()).await
    }

    /// `None` if the scope is not open in this generation, or Redis refuses. `renews` picks the keys
    /// whose TTL is renewed.
    pub async fn peek(
        &self,
        scope: Scope,
        generation: Generation,
        peeks: &[Peek],
        cache: CacheSettings,
        renews: impl Fn(&Node, Part) -> bool,
    ) -> Option<(Ticket, Vec<Peeked>)> {
        let mut commands = Pipeline::with_capacity(2 * peeks.len() + 2);
        commands.atomic().add_command(self.command(scope, &TICKET, &()));
        let mut speller = self.keys.speller(generation);
        let mut name = |commands: &mut Pipeline, verb: &str, node: &Node, part| {
            let key = speller.key(node, part);
            if renews(node, part) {
                // XX spares a pinned key, which has no TTL.
                commands.cmd("PEXPIRE").arg(key).arg(cache.cache_ttl.as_millis() as u64).arg("XX").ignore();
            }
            let mut command = Cmd::new();
            command.arg(verb).arg(key);
            command
        };
        let mut counters = redis::cmd("MGET");
        for peek in peeks {
            match peek {
                Peek::Values(question) => {
                    for (node, peers) in &question.pairs {
                        let mut scores = name(&mut commands, "ZMSCORE", node, Part::Set);
                        peers.iter().fold(scores.arg(COMPLETE), |scores, peer| scores.arg(peer.as_str()));
                        commands.add_command(scores);
                    }
                }
                Peek::FirstPage { node, limit } => {
                    let mut newest = name(&mut commands, "ZRANGE", node, Part::Set);
                    let mut floor = newest.clone();
                    newest.arg(0).arg(limit).arg("REV").arg("WITHSCORES");
                    floor.arg(0).arg(0).arg("BYSCORE");
                    commands.add_command(newest).add_command(floor);
                }
            }
        }
        let counted = peeks.iter().flat_map(|peek| match peek {
            Peek::Values(question) => &question.counts[..],
            Peek::FirstPage { .. } => &[],
        });
        for node in counted {
            let key = speller.key(node, Part::Counter);
            if renews(node, Part::Counter) {
                commands.cmd("PEXPIRE").arg(key).arg(cache.cache_ttl.as_millis() as u64).arg("XX").ignore();
            }
            counters.arg(key);
        }
        let has_counters = counters.args_iter().len() > 1;
        if has_counters {
            commands.add_command(counters);
        }

        let mut replies =
            self.nodes.primary_of(self.slot(scope)).ok()?.send_all(&commands).await.ok()?.into_iter();
        let ticket: Ticket = unpack(&parse::<Vec<u8>>(replies.next()?)?).ok()?;
        let mut counts =
            if has_counters { parse::<Vec<Option<i64>>>(replies.next_back()?)? } else { Vec::new() }
                .into_iter();
        let peeked = peeks.iter().map(|peek| match peek {
            Peek::Values(question) => values(question, &mut counts, &mut replies).map(Peeked::Values),
            Peek::FirstPage { .. } => {
                first_page(ticket, replies.next()?, replies.next()?).map(Peeked::FirstPage)
            }
        });
        Some((ticket, peeked.collect::<Option<_>>()?)).filter(|_| ticket.generation == generation)
    }
}

fn parse<T: FromRedisValue>(value: Value) -> Option<T> {
    T::from_redis_value(value).ok()
}

fn values(
    question: &Question,
    counts: &mut impl Iterator<Item = Option<i64>>,
    replies: &mut impl Iterator<Item = Value>,
) -> Option<Answer> {
    let counts: Vec<Option<i64>> = counts.take(question.counts.len()).collect();
    let unknown = (0..counts.len()).filter(|&index| counts[index].is_none()).collect();
    let scores = replies.take(question.pairs.len()).map(|reply| {
        let stored: Vec<Option<f64>> = parse(reply)?;
        let (complete, stored) = stored.split_first()?;
        let if_missing = if complete.is_some() { ABSENT } else { 0 };
        Some(stored.iter().map(|score| score.map_or(if_missing, |score| score as i64)).collect())
    });
    let scores = scores.collect::<Option<_>>()?;
    Some(answer(question, (counts.into_iter().map(Option::unwrap_or_default).collect(), unknown, scores)))
}

fn first_page(ticket: Ticket, newest: Value, floor: Value) -> Option<CachedPage> {
    let link = |(peer, score): (String, f64)| Some(Link(Stamp::from_score(score as i64)?, Id::stored(&peer)));
    let links: Vec<Link> = parse::<Vec<(String, f64)>>(newest)?.into_iter().filter_map(link).collect();
    let marker = parse::<Vec<String>>(floor)?.pop();
    let listed = match marker.as_ref().and_then(|marker| marker.strip_prefix(COMPLETE)?.split_once(':')) {
        Some((stamp, peer)) => {
            let floor = Link(Stamp(stamp.parse().ok()?), Id::stored(peer));
            links.partition_point(|link| *link > floor)
        }
        None => 0,
    };
    Some(CachedPage { ticket, links, listed, is_complete: marker.as_deref() == Some(COMPLETE), held: None })
}
