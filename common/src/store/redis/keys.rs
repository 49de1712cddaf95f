//! Every key's name. Scripts add only the last part to a partition's base.
//!
//! A key starts with the prefix and a hash tag and ends with the id, so no id can change its meaning.

use serde::Serialize;

use super::Signal;
use super::script::Cell;

use crate::{Generation, Id, Node, Partition, Partitions, Relation, Role};

const CLUSTER_SLOTS: u32 = 16_384;

pub(super) struct Keys {
    prefix: String,
    pub partitions: Partitions,
    pub bases: Vec<String>,
}

/// A node as scripts know it: its partition, and the end of its keys.
#[derive(Serialize)]
pub(super) struct NodeName(pub Partition, pub String);

impl NodeName {
    pub fn cells(self) -> [Cell<'static>; 2] {
        [Cell::Number(self.0.0.into()), Cell::Name(self.1)]
    }
}

/// One of a node's two keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Counter,
    Set,
}

impl Keys {
    pub fn new(prefix: &str, partitions: Partitions) -> Self {
        let base = |partition| format!("{prefix}:{{{}}}:", hash_tag(partition, partitions));
        Self { prefix: prefix.into(), partitions, bases: partitions.all().map(base).collect() }
    }

    pub fn stream(&self, partition: Partition) -> String {
        format!("{}events", self.bases[partition.index()])
    }

    /// Holds the id of the database that the prefix belongs to.
    pub fn owner(&self) -> String {
        format!("{}:owner", self.prefix)
    }

    pub fn channel(&self, signal: Signal) -> String {
        match signal {
            Signal::Urgent => format!("{}:wake", self.prefix),
            Signal::Committed => format!("{}:committed", self.prefix),
        }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn node(&self, node: &Node) -> NodeName {
        self.node_of(&node.relation, node.role, &node.id)
    }

    pub fn node_of(&self, relation: &Relation, role: Role, id: &Id) -> NodeName {
        let role = role_infix(role);
        NodeName(self.partitions.of(id), [relation.as_str(), role, id.as_str()].concat())
    }

    pub fn speller(&self, generation: Generation) -> Speller<'_> {
        Speller { keys: self, generation_text: format!(":{}:", generation.0), key: String::new() }
    }

    pub fn node_pattern(&self, generation: Generation) -> String {
        format!("{}:{{*}}:[cs]:{}:*", self.prefix, generation.0)
    }

    /// The node that a counter or set key of this generation belongs to, and whether it is the set.
    pub fn parse_node(&self, key: &str, generation: Generation) -> Option<(Node, bool)> {
        let rest = self.bases.iter().find_map(|base| key.strip_prefix(base))?;
        let [kind, its_generation, relation, role, id] = *rest.splitn(5, ':').collect::<Vec<_>>() else {
            return None;
        };
        let role = if role == "a" { Role::Actor } else { Role::Target };
        let node = Node { relation: Relation::stored(relation), role, id: Id::stored(id) };
        (its_generation.parse() == Ok(generation.0)).then_some((node, kind == "s"))
    }
}

/// Spells whole keys, as the scripts put them together.
pub(super) struct Speller<'a> {
    keys: &'a Keys,
    generation_text: String,
    key: String,
}

impl Speller<'_> {
    pub fn key(&mut self, node: &Node, part: Part) -> &str {
        let base = &self.keys.bases[self.keys.partitions.of(&node.id).index()];
        let part = if part == Part::Set { "s" } else { "c" };
        self.key.clear();
        self.key.extend([
            base,
            part,
            &self.generation_text,
            node.relation.as_str(),
            role_infix(node.role),
            node.id.as_str(),
        ]);
        &self.key
    }
}

fn role_infix(role: Role) -> &'static str {
    match role {
        Role::Actor => ":a:",
        Role::Target => ":t:",
    }
}

/// A tag whose cluster slot lies near the middle of the partition's share of the slots, so that
/// partitions spread evenly over a cluster's primaries. Part of the stored format.
fn hash_tag(partition: Partition, partitions: Partitions) -> String {
    let share = CLUSTER_SLOTS / u32::from(partitions.count());
    let middle = u32::from(partition.0) * CLUSTER_SLOTS / u32::from(partitions.count()) + share / 2;
    (0u32..)
        .map(|salt| format!("{partition}of{}.{salt}", partitions.count()))
        .find(|tag| slot(tag).abs_diff(middle) <= share / 16)
        .expect("the salts reach every part of the slot range")
}

/// The cluster slot of a key.
pub(super) fn slot_of(key: &str) -> u16 {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
    slot(tag.map_or(key, |(tag, _)| tag)) as u16
}

fn slot(tag: &str) -> u32 {
    const CRC16: crc::Crc<u16> = crc::Crc::<u16>::new(&crc::CRC_16_XMODEM);
    u32::from(CRC16.checksum(tag.as_bytes())) % CLUSTER_SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_has_a_slot_in_its_own_share() {
        for count in [1, 3, 8, 100, 256] {
            let partitions = Partitions::new(count).unwrap();
            for partition in partitions.all() {
                let share = slot(&hash_tag(partition, partitions)) as usize * count / CLUSTER_SLOTS as usize;
                assert_eq!(share, partition.index());
            }
        }
    }

    #[test]
    fn an_id_that_looks_like_a_key_stays_an_id() {
        let keys = Keys::new("ls", Partitions::DEFAULT);
        let node = Node::new(&Relation::stored("like"), Role::Target, &Id::stored("{x}:c:1:like:a:b"));
        let NodeName(partition, name) = keys.node(&node);
        let key = format!("{}s:7:{name}", keys.bases[partition.index()]);
        assert_eq!(keys.parse_node(&key, Generation(7)), Some((node, true)));
        assert_eq!(keys.parse_node(&key, Generation(1)), None);
    }
}
