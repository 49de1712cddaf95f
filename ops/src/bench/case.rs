//! What is measured against what.

use clap::ValueEnum;
use serde::Serialize;

use super::workload::Workload;

/// The size of the graph that reads are measured on, unless a case says otherwise.
pub const USUAL_EDGES: u64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum System {
    Likestream,
    /// likestream, with `durability=committed`
    Committed,
    /// likestream, with the change feed on
    WithChanges,
    Direct,
    CheckThenCache,
    RedisAlone,
}

impl System {
    pub fn is_ours(self) -> bool {
        !matches!(self, Self::Direct | Self::CheckThenCache | Self::RedisAlone)
    }

    pub fn writes_to_mysql(self) -> bool {
        self.is_ours() || self == Self::Direct
    }

    /// The baselines come first, because a rate of direct's sets that of a later case.
    pub fn compared_on(workload: Workload) -> &'static [Self] {
        use System::{CheckThenCache, Committed, Direct, Likestream, RedisAlone, WithChanges};
        match workload {
            Workload::Viral => &[Direct, CheckThenCache, RedisAlone, Likestream, WithChanges, Committed],
            Workload::Spread => &[Direct, CheckThenCache, RedisAlone, Likestream],
            Workload::Batch => &[Likestream, WithChanges],
            Workload::Churn | Workload::Feed | Workload::Mixed => &[Direct, Likestream],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Case {
    pub workload: Workload,
    pub system: System,
    /// In MySQL at the start.
    pub edges: u64,
}

pub fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

impl Case {
    pub fn new(workload: Workload, system: System) -> Self {
        let is_read = matches!(workload, Workload::Feed | Workload::Mixed);
        Self { workload, system, edges: if is_read { USUAL_EDGES } else { 0 } }
    }

    /// A filled database is kept for the next run. Direct has its own, because it keeps no actors' counts.
    pub fn database(self) -> String {
        format!("{}_{}", self.edges, if self.edges > 0 && !self.system.is_ours() { "direct" } else { "own" })
    }

    pub fn label(self) -> String {
        match self.edges {
            0 | USUAL_EDGES => name_of(self.workload),
            edges => format!("{} on {edges}", name_of(self.workload)),
        }
    }
}
