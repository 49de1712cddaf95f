//! What one script call can reach: every partition on a single server, and one on a cluster.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Redis;
use super::keys::Keys;
use crate::{Id, Partition};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope(pub(super) usize);

impl Scope {
    pub const FIRST: Self = Self(0);

    pub fn index(self) -> usize {
        self.0
    }
}

/// What every call in a scope starts with.
pub(super) struct Reach {
    pub slot: u16,
    /// One key that exists and one that never does. While their slot migrates, both the old and the
    /// new node then refuse the script whole. Otherwise it could stop half-way at an undeclared key.
    pub declared_keys: [String; 2],
    pub argument: Vec<u8>,
}

impl Reach {
    pub fn all(database: &str, keys: &Keys, is_cluster: bool) -> Vec<Self> {
        #[derive(Serialize)]
        struct Argument<'a> {
            database: &'a str,
            first: usize,
            last: usize,
            bases: &'a [String],
        }
        let size = if is_cluster { 1 } else { keys.bases.len() };
        let reach = |(index, bases): (usize, &[String])| {
            let argument = Argument { database, first: index * size, last: index * size + size - 1, bases };
            Self {
                slot: super::keys::slot_of(&bases[0]),
                declared_keys: ["meta", "never"].map(|name| format!("{}{name}", bases[0])),
                argument: super::script::pack(&argument),
            }
        };
        keys.bases.chunks(size).enumerate().map(reach).collect()
    }
}

impl Redis {
    pub fn scopes(&self) -> impl ExactSizeIterator<Item = Scope> + use<> {
        (0..self.reaches.len()).map(Scope)
    }

    pub(super) fn scope_of_partition(&self, partition: Partition) -> Scope {
        if self.reaches.len() == 1 { Scope::FIRST } else { Scope(partition.index()) }
    }

    pub fn scope_of(&self, id: &Id) -> Scope {
        if self.reaches.len() == 1 { Scope::FIRST } else { Scope(self.partitions().of(id).index()) }
    }

    /// Sorts items into the scopes of their ids, keeping their order in each.
    pub fn by_scope<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        id: impl Fn(&T) -> &Id,
    ) -> BTreeMap<Scope, Vec<T>> {
        let mut groups = BTreeMap::<Scope, Vec<T>>::new();
        for item in items {
            groups.entry(self.scope_of(id(&item))).or_default().push(item);
        }
        groups
    }
}
