use serde::{Deserialize, Serialize};

use super::{Id, Stamp};

/// An edge as one of its nodes sees it. Lists run from the greatest link to the least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Link(pub Stamp, pub Id);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    pub links: Vec<Link>,
    /// The position after which the list goes on; `None` at its end.
    pub next: Option<Link>,
}

impl Page {
    /// Cuts a page from `links`, which hold every link down to `known_to`, or to the end of the list.
    pub fn cut(mut links: Vec<Link>, known_to: Option<Link>, limit: usize) -> Self {
        if links.len() <= limit {
            return Self { links, next: known_to };
        }
        links.truncate(limit);
        Self { next: links.last().cloned(), links }
    }

    /// Merges MySQL's rows with the cache's links from the same position on.
    ///
    /// `rows` leaves out every peer that the cache holds, because the cache is newer. `last_row` is
    /// where MySQL stopped if it has more: below it, rows that we have not seen may come first.
    pub fn merge(mut rows: Vec<Link>, cached: Vec<Link>, last_row: Option<Link>, limit: usize) -> Self {
        rows.extend(cached.into_iter().filter(|link| last_row.as_ref().is_none_or(|last| link >= last)));
        rows.sort_unstable_by(|left, right| right.cmp(left));
        Self::cut(rows, last_row, limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link(stamp: i64, peer: &str) -> Link {
        Link(Stamp(stamp), Id::parse(peer).unwrap())
    }

    #[test]
    fn a_cached_link_below_the_last_row_waits_for_a_later_page() {
        let page =
            Page::merge(vec![link(5, "b")], vec![link(9, "a"), link(1, "z")], Some(link(4, "gone")), 10);
        assert_eq!(page, Page { links: vec![link(9, "a"), link(5, "b")], next: Some(link(4, "gone")) });
    }

    #[test]
    fn equal_stamps_are_ordered_by_id() {
        let page = Page::merge(vec![link(5, "c"), link(5, "a")], vec![link(5, "b")], None, 2);
        assert_eq!(page, Page { links: vec![link(5, "c"), link(5, "b")], next: Some(link(5, "b")) });
    }

    #[test]
    fn a_list_that_fills_its_last_page_ends_there() {
        assert_eq!(Page::merge(vec![link(5, "a")], vec![link(1, "b")], None, 2).next, None);
    }
}
