//! Edges sorted on disk, so that memory does not grow with the source and MySQL is written in key order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek};

use anyhow::{Context, ensure};
use likestream_common::Edge;

const RUN_BYTES: usize = 120_000_000;
/// What an edge takes in memory besides its ids.
const EDGE_BYTES: usize = 100;
/// Below the usual limit of 1,024 open files.
const MAX_RUNS: usize = 900;

#[derive(Default)]
pub struct Spool {
    edges: Vec<Edge>,
    bytes: usize,
    runs: Vec<File>,
}

impl Spool {
    pub fn push(&mut self, edge: Edge) -> anyhow::Result<()> {
        self.bytes += EDGE_BYTES + edge.actor.as_str().len() + edge.target.as_str().len();
        self.edges.push(edge);
        if self.bytes >= RUN_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> anyhow::Result<()> {
        ensure!(self.runs.len() < MAX_RUNS, "the source is too large for one import; split it");
        self.edges.sort_unstable();
        let mut write = || {
            let mut run = BufWriter::new(tempfile::tempfile()?);
            self.edges.drain(..).try_for_each(|edge| rmp_serde::encode::write(&mut run, &edge))?;
            anyhow::Ok(run.into_inner()?)
        };
        let run = write().context("cannot write a temporary file; TMPDIR chooses its folder")?;
        self.runs.push(run);
        self.bytes = 0;
        Ok(())
    }

    /// From the start again.
    pub fn sorted(&mut self) -> anyhow::Result<Sorted<'_>> {
        if !self.edges.is_empty() {
            self.spill()?;
            self.edges = Vec::new();
        }
        let mut sorted = Sorted { runs: Vec::new(), heads: BinaryHeap::new(), rows_passed: 0 };
        for (index, mut run) in self.runs.iter().enumerate() {
            run.rewind()?;
            sorted.runs.push(BufReader::with_capacity(64 * 1024, run));
            sorted.advance(index)?;
        }
        Ok(sorted)
    }
}

pub struct Sorted<'a> {
    runs: Vec<BufReader<&'a File>>,
    heads: BinaryHeap<Reverse<(Edge, usize)>>,
    /// Repeats included.
    pub rows_passed: u64,
}

impl Sorted<'_> {
    /// Each pair once, with its earliest time.
    pub fn next(&mut self) -> anyhow::Result<Option<Edge>> {
        let Some(first) = self.pop()? else { return Ok(None) };
        while self.heads.peek().is_some_and(|Reverse((next, _))| next.key() == first.key()) {
            self.pop()?;
        }
        Ok(Some(first))
    }

    fn pop(&mut self) -> anyhow::Result<Option<Edge>> {
        let Some(Reverse((edge, run))) = self.heads.pop() else { return Ok(None) };
        self.rows_passed += 1;
        self.advance(run)?;
        Ok(Some(edge))
    }

    fn advance(&mut self, run: usize) -> anyhow::Result<()> {
        if !self.runs[run].fill_buf()?.is_empty() {
            self.heads.push(Reverse((rmp_serde::from_read(&mut self.runs[run])?, run)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use likestream_common::{Id, Stamp};

    use super::*;

    #[test]
    fn several_runs_merge_into_each_pair_once_with_its_earliest_time() {
        let edge = |actor: &str, time| Edge {
            actor: Id::parse(actor).unwrap(),
            target: Id::parse("17").unwrap(),
            created_at: Stamp(time),
        };
        let mut spool = Spool::default();
        for run in [[("cy", 3), ("ann", 9)], [("bo", 5), ("ann", 2)]] {
            run.into_iter().for_each(|(actor, time)| spool.push(edge(actor, time)).unwrap());
            spool.spill().unwrap();
        }
        spool.push(edge("cy", 4)).unwrap();
        // An import reads its spool twice.
        for _ in 0..2 {
            let mut sorted = spool.sorted().unwrap();
            let edges = Vec::from_iter(std::iter::from_fn(|| sorted.next().unwrap()));
            assert_eq!(edges, [edge("ann", 2), edge("bo", 5), edge("cy", 3)]);
            assert_eq!((sorted.runs.len(), sorted.rows_passed), (3, 5));
        }
    }
}
