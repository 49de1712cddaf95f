//! The words of the product as types. Nothing here does I/O.

mod edge;
pub mod entry;
mod id;
mod page;
mod partition;
mod relation;
mod stamp;

pub use edge::{Change, Edge, LastChange, Node, Pair, Role};
pub use id::{Id, IdError};
pub use page::{Link, Page};
pub use partition::{Generation, Partition, Partitions};
pub use relation::{Relation, RelationRule, Relations, Visibility};
pub use stamp::Stamp;
