//! Reading a queue, oldest first.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::model::entry::Entry;
use crate::model::{Stamp, StoreResult, Ticket};
use crate::store::{ITEMS, Redis, Scope, Script};

static PAGE: Script<Input, Reply> = Script::new(include_str!("page.lua"), &[ITEMS]);

pub const ITEMS_PER_PAGE: usize = 1500;

#[derive(Serialize)]
struct Input {
    after: Stamp,
    count: usize,
}

#[derive(Deserialize)]
struct Reply {
    ticket: Ticket,
    items: Items,
}

/// As `items.page` gives them.
#[derive(Deserialize)]
pub struct Items {
    stamps: Vec<Stamp>,
    entries: Vec<ByteBuf>,
}

/// Each item as the entry of the state that it wants, with the stamp of its first parking.
impl From<Items> for Vec<Entry> {
    fn from(Items { stamps, entries }: Items) -> Self {
        let entry =
            |(stamp, payload): (Stamp, ByteBuf)| Entry { id: stamp.into(), payload: payload.into_vec() };
        stamps.into_iter().zip(entries).map(entry).collect()
    }
}

pub async fn page(
    redis: &Redis,
    scope: Scope,
    after: Stamp,
    count: usize,
) -> StoreResult<(Ticket, Vec<Entry>)> {
    let reply = PAGE.call(redis, scope, &Input { after, count }).await?;
    Ok((reply.ticket, reply.items.into()))
}
