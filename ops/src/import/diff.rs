//! Walking the sorted source beside the relation's rows in MySQL.

use std::cmp::Ordering;
use std::collections::VecDeque;

use likestream_common::edges::EdgeScan;
use likestream_common::{Database, Edge, Pair, Relation, RowChange};

use super::intake::REFUSED_TIME;
use super::spool::Sorted;

const PAGE_ROWS: std::ops::RangeInclusive<usize> = 16..=10_000;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub added: u64,
    pub removed: u64,
    pub made_earlier: u64,
}

pub struct Diff<'a> {
    database: &'a Database,
    relation: &'a Relation,
    /// Whether rows that the source lacks are of interest. If not, the walk skips over them.
    removes: bool,
    pub source: Sorted<'a>,
    wanted: Option<Edge>,
    rows: VecDeque<Edge>,
    last_row: Option<Edge>,
    has_more_rows: bool,
    source_rows_at_last_page: u64,
    pub tally: Tally,
}

impl<'a> Diff<'a> {
    pub fn new(
        database: &'a Database,
        relation: &'a Relation,
        mut source: Sorted<'a>,
        removes: bool,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            database,
            relation,
            removes,
            wanted: source.next()?,
            source,
            rows: VecDeque::new(),
            last_row: None,
            has_more_rows: true,
            source_rows_at_last_page: 0,
            tally: Tally::default(),
        })
    }

    /// The changes among the next `steps` pairs; `None` after the last.
    pub async fn next(&mut self, steps: usize) -> anyhow::Result<Option<Vec<RowChange>>> {
        let mut changes = Vec::new();
        for step in 0..steps {
            if self.rows.is_empty() && self.has_more_rows && (self.removes || self.wanted.is_some()) {
                self.fetch().await?;
            }
            let order =
                match (&self.wanted, self.rows.front().filter(|_| self.removes || self.wanted.is_some())) {
                    (None, None) => return Ok((step > 0).then_some(changes)),
                    (Some(wanted), Some(row)) => wanted.key().cmp(&row.key()),
                    (Some(_), None) => Ordering::Less,
                    (None, Some(_)) => Ordering::Greater,
                };
            let row = self.rows.pop_front_if(|_| order.is_ge());
            let wanted =
                if order.is_le() { std::mem::replace(&mut self.wanted, self.source.next()?) } else { None };
            let [from, to] = [&row, &wanted].map(|edge| edge.as_ref().map(|edge| edge.created_at));
            match (from, to) {
                (None, Some(to)) if to != REFUSED_TIME => self.tally.added += 1,
                (Some(from), Some(to)) if to < from => self.tally.made_earlier += 1,
                (Some(_), None) if self.removes => self.tally.removed += 1,
                _ => continue,
            }
            let change = |Edge { actor, target, .. }| RowChange {
                pair: Pair { relation: self.relation.clone(), actor, target },
                from,
                to,
            };
            changes.extend(row.or(wanted).map(change));
        }
        Ok(Some(changes))
    }

    async fn fetch(&mut self) -> anyhow::Result<()> {
        // Pages grow while the source is dense, so that a small file does not read a large relation.
        let passed = self.source.rows_passed - self.source_rows_at_last_page;
        self.source_rows_at_last_page = self.source.rows_passed;
        let (start, limit) = match self.removes {
            true => (&self.last_row, *PAGE_ROWS.end()),
            false => (&self.wanted, (passed as usize * 4).clamp(*PAGE_ROWS.start(), *PAGE_ROWS.end())),
        };
        let mut scan = EdgeScan::begin(self.database, self.relation).await?;
        self.rows = scan.read(start.as_ref(), !self.removes, limit).await?.into();
        self.has_more_rows = self.rows.len() == limit;
        self.last_row = self.rows.back().cloned();
        Ok(())
    }
}
