//! The requests of each workload. No I/O.

use std::fmt::Write;

use clap::ValueEnum;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Zipf};
use serde::Serialize;

pub const CONNECTIONS: u64 = 64;
const SKEW: f64 = 0.8;
const BATCH_EVENTS: usize = 100;
const FULL_BATCH_EVENTS: usize = 1000;
const FEED_TARGETS: usize = 50;
/// A connection repeats its lookups after this many, because drawing one costs a third of answering it.
const FEED_PAGES_EACH: usize = 500;
const CHURNING_PAIRS_EACH: u64 = 16;
const VISITORS: u64 = 500;
const REQUESTS_PER_VISIT: u32 = 20;
const VISIT_TARGETS: usize = 30;
/// Ids start here, so that they are as long as real ones and sort like their numbers.
pub const FIRST_ID: u64 = 100_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// Every user, each with a history, likes one post
    Crowd,
    /// Those users come and go: 85% lookups of 30 posts, 5% lists, 10% likes
    Visits,
    /// Actors never seen before like one post
    Viral,
    /// 20,000 actors like 100,000 posts, all cold at the start
    Spread,
    /// The same pairs flip again and again
    Churn,
    /// `spread`, with 100 events in each request
    Batch,
    /// `spread`, from 3 clients with 1,000 events in each request
    FewBatches,
    /// The same from 128 clients, which is more than can be served
    Flood,
    /// Warm lookups of 50 targets
    Feed,
    /// 67% lists, 7% counts and checks, 26% writes
    Mixed,
}

impl Workload {
    pub fn connections(self) -> u64 {
        match self {
            Self::FewBatches => 3,
            Self::Flood => 128,
            _ => CONNECTIONS,
        }
    }
}

/// How many ids there are. Their popularity is skewed.
#[derive(Clone, Copy, Debug)]
pub struct Population {
    pub actors: u64,
    pub targets: u64,
    /// A target that nobody has liked yet.
    pub new_post: u64,
}

impl Population {
    pub fn new(actors: u64, targets: u64) -> Self {
        let new_post = rand::random_range(5 * FIRST_ID..10 * FIRST_ID);
        Self { actors: actors.max(CONNECTIONS), targets, new_post }
    }
}

/// Who likes the post at this turn. Each actor comes once, and not in key order.
pub fn crowd_member(turn: u64, population: Population) -> u64 {
    const PRIME: u64 = 2_654_435_761;
    FIRST_ID + turn * PRIME % population.actors
}

pub struct Skewed(Zipf<f64>);

impl Skewed {
    pub fn new(ids: u64) -> Self {
        Self(Zipf::new(ids as f64, SKEW).expect("there is at least one id"))
    }

    pub fn pick(&self, random: &mut StdRng) -> u64 {
        FIRST_ID + self.0.sample(random) as u64 - 1
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub actor: u64,
    pub target: u64,
    pub linked: bool,
}

#[derive(Clone, Default)]
pub struct Request {
    pub method: &'static str,
    pub path: String,
    pub body: String,
    pub events: Vec<Event>,
}

impl Request {
    pub fn lookup(actor: u64, targets: impl Iterator<Item = u64>) -> Self {
        let mut body = format!(r#"{{"actor":"{actor}","targets":["#);
        for target in targets {
            let _ = write!(body, r#""{target}","#);
        }
        body.pop();
        Self { method: "POST", path: "/v1/like/lookup".into(), body: body + "]}", events: Vec::new() }
    }

    fn get(path: String) -> Self {
        Self { method: "GET", path, ..Self::default() }
    }

    fn write(event @ Event { actor, target, linked }: Event) -> Self {
        let path = format!("/v1/like/actors/{actor}/targets/{target}");
        Self { method: if linked { "PUT" } else { "DELETE" }, path, body: String::new(), events: vec![event] }
    }

    fn batch(events: Vec<Event>) -> Self {
        let mut body = String::from(r#"{"events":["#);
        for Event { actor, target, .. } in &events {
            let _ = write!(body, r#"{{"type":"like","actor":"{actor}","target":"{target}"}},"#);
        }
        body.pop();
        Self { method: "POST", path: "/v1/events".into(), body: body + "]}", events }
    }
}

/// One connection's requests. Each actor writes through one connection, so its last state is known.
pub struct Generator {
    workload: Workload,
    population: Population,
    connection: u64,
    sent: u64,
    random: StdRng,
    actors: Skewed,
    targets: Skewed,
    feed_pages: Vec<Request>,
    visitors: Vec<u64>,
}

impl Generator {
    pub fn new(workload: Workload, population: Population, connection: u64, seed: u64) -> Self {
        let mut generator = Self {
            workload,
            population,
            connection,
            sent: 0,
            random: StdRng::seed_from_u64(seed * workload.connections() + connection),
            actors: Skewed::new(population.actors),
            targets: Skewed::new(population.targets),
            feed_pages: Vec::new(),
            visitors: Vec::new(),
        };
        if workload == Workload::Visits {
            generator.visitors = (0..VISITORS.div_ceil(CONNECTIONS)).map(|_| generator.own_actor()).collect();
        }
        if workload == Workload::Feed {
            generator.feed_pages = (0..FEED_PAGES_EACH).map(|_| generator.feed_page()).collect();
        }
        generator
    }

    /// Only the crowd comes to an end.
    pub fn next(&mut self) -> Option<Request> {
        let turn = self.sent * CONNECTIONS + self.connection;
        self.sent += 1;
        Some(match self.workload {
            Workload::Crowd if turn >= self.population.actors => return None,
            Workload::Crowd => Request::write(Event {
                actor: crowd_member(turn, self.population),
                target: self.population.new_post,
                linked: true,
            }),
            Workload::Visits => self.visit(),
            Workload::Viral => {
                // An odd factor permutes the numbers, so that new actors do not arrive in key order.
                let scattered = self.sent.wrapping_mul(2_654_435_761) % (1 << 23);
                Request::write(Event {
                    actor: self.own(scattered * CONNECTIONS),
                    target: FIRST_ID,
                    linked: true,
                })
            }
            Workload::Spread => Request::write(self.like()),
            Workload::Churn => {
                let (round, pair) = (self.sent / CHURNING_PAIRS_EACH, self.sent % CHURNING_PAIRS_EACH);
                let actor = self.own(pair * CONNECTIONS);
                Request::write(Event { actor, target: FIRST_ID + pair, linked: round.is_multiple_of(2) })
            }
            Workload::Batch => Request::batch((0..BATCH_EVENTS).map(|_| self.like()).collect()),
            Workload::FewBatches | Workload::Flood => {
                Request::batch((0..FULL_BATCH_EVENTS).map(|_| self.like()).collect())
            }
            Workload::Feed => self.feed_pages[self.sent as usize % FEED_PAGES_EACH].clone(),
            Workload::Mixed => self.mixed(),
        })
    }

    fn visit(&mut self) -> Request {
        let seat = self.random.random_range(0..self.visitors.len());
        if self.random.random_ratio(1, REQUESTS_PER_VISIT) {
            self.visitors[seat] = self.own_actor();
        }
        let actor = self.visitors[seat];
        let roll = self.random.random_range(0..100);
        let mut post = || self.targets.pick(&mut self.random);
        match roll {
            0..85 => Request::lookup(actor, (0..VISIT_TARGETS).map(|_| post())),
            85..90 => Request::get(format!("/v1/like/targets/{}/actors?limit=20", post())),
            _ => Request::write(Event { actor, target: post(), linked: true }),
        }
    }

    fn feed_page(&mut self) -> Request {
        let actor = FIRST_ID + self.random.random_range(0..self.population.actors);
        Request::lookup(actor, (0..FEED_TARGETS).map(|_| self.targets.pick(&mut self.random)))
    }

    fn mixed(&mut self) -> Request {
        let (actor, target) = (self.actors.pick(&mut self.random), self.targets.pick(&mut self.random));
        match self.random.random_range(0..100) {
            0..34 => Request::get(format!("/v1/like/actors/{actor}/targets")),
            34..67 => Request::get(format!("/v1/like/targets/{target}/actors")),
            67..72 => Request::get(format!("/v1/like/targets/{target}")),
            72..74 => Request::get(format!("/v1/like/actors/{actor}/targets/{target}")),
            roll => Request::write(Event { actor: self.own(actor - FIRST_ID), target, linked: roll < 96 }),
        }
    }

    fn like(&mut self) -> Event {
        Event { actor: self.own_actor(), target: self.targets.pick(&mut self.random), linked: true }
    }

    fn own_actor(&mut self) -> u64 {
        let number = self.random.random_range(0..self.population.actors);
        self.own(number)
    }

    /// The actor near this number that belongs to our connection.
    fn own(&self, number: u64) -> u64 {
        FIRST_ID + number - number % self.workload.connections() + self.connection
    }
}
