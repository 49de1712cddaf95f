//! What one script call can touch: every partition on a single server, and one on a cluster.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Redis;
use super::keys::KeyNames;
use crate::model::{Id, Partition};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope(usize);

impl Scope {
    pub const FIRST: Self = Self(0);

    pub fn index(self) -> usize {
        self.0
    }
}

/// What every call in a scope starts with.
pub(super) struct ScopeArguments {
    pub slot: u16,
    /// One key that exists and one that never does. While their slot migrates, both the old and the
    /// new server then refuse the script whole. Otherwise it could stop half-way at an undeclared key.
    pub declared_keys: [String; 2],
    pub argument: Vec<u8>,
}

impl ScopeArguments {
    pub fn all(database: &str, keys: &KeyNames, is_cluster: bool) -> Vec<Self> {
        #[derive(Serialize)]
        struct Argument<'a> {
            database: &'a str,
            first: usize,
            last: usize,
            bases: &'a [String],
        }
        let size = if is_cluster { 1 } else { keys.bases.len() };
        let of_scope = |(index, bases): (usize, &[String])| {
            let argument = Argument { database, first: index * size, last: index * size + size - 1, bases };
            Self {
                slot: super::keys::slot_of(&bases[0]),
                declared_keys: ["meta", "never"].map(|name| format!("{}{name}", bases[0])),
                argument: super::script::pack(&argument),
            }
        };
        keys.bases.chunks(size).enumerate().map(of_scope).collect()
    }
}

impl Redis {
    pub fn scopes(&self) -> impl ExactSizeIterator<Item = Scope> + use<> {
        (0..self.scopes.len()).map(Scope)
    }

    pub fn scope_of_partition(&self, partition: Partition) -> Scope {
        if self.scopes.len() == 1 { Scope::FIRST } else { Scope(partition.index()) }
    }

    /// The partition that holds the scope's queue.
    pub fn first_partition(&self, scope: Scope) -> Partition {
        Partition(scope.0 as u16)
    }

    pub fn scope_of(&self, id: &Id) -> Scope {
        if self.scopes.len() == 1 { Scope::FIRST } else { Scope(self.partitions().of(id).index()) }
    }

    /// Sorts items into the scopes of their ids, keeping their order in each.
    pub fn split<T>(&self, items: impl IntoIterator<Item = T>, id: impl Fn(&T) -> &Id) -> Split<T> {
        let mut split = Split { by_scope: BTreeMap::new(), scopes_in_order: Vec::new() };
        for item in items {
            let scope = self.scope_of(id(&item));
            split.by_scope.entry(scope).or_default().push(item);
            split.scopes_in_order.push(scope);
        }
        split
    }
}

pub struct Split<T> {
    pub by_scope: BTreeMap<Scope, Vec<T>>,
    scopes_in_order: Vec<Scope>,
}

impl<T> Split<T> {
    /// Takes a list of results for each part of `by_scope`, and puts them into the order of the items.
    pub fn join<R>(&self, results: Vec<Vec<R>>) -> Vec<R> {
        let mut results: BTreeMap<_, _> =
            self.by_scope.keys().zip(results.into_iter().map(Vec::into_iter)).collect();
        self.scopes_in_order.iter().filter_map(|scope| results.get_mut(scope)?.next()).collect()
    }
}
