//! When this consumer's Redis may replace the one that MySQL last knew. No I/O.

use std::time::{Duration, Instant};

use likestream_common::Generation;
use likestream_common::recovery::{Recovery, Takeover};

/// Long enough for any healthy consumer to take the `Serving` lock once it is free.
const TAKEOVER_WAIT: Duration = Duration::from_millis(2500);
/// Longer than a frozen consumer can keep the `Serving` lock.
const QUIET_SUPERSEDED: Duration = Duration::from_secs(20);

/// What this consumer has seen since its Redis last agreed with MySQL.
#[derive(Default)]
pub struct Standing {
    agreed_in: Option<Generation>,
    unclaimed_since: Option<Instant>,
    superseded_since: Option<Instant>,
    has_reported_superseded: bool,
}

impl Standing {
    pub fn agreed(generation: Generation) -> Self {
        Self { agreed_in: Some(generation), ..Self::default() }
    }

    pub fn takeover(&self, now: Instant) -> Takeover {
        match (self.unclaimed_since, self.agreed_in) {
            (Some(since), _) if now - since >= TAKEOVER_WAIT => Takeover::Always,
            (_, Some(generation)) => Takeover::From(generation),
            _ => Takeover::Never,
        }
    }

    /// `outcome` is `None` for a recovery that failed. Says whether to tell the operator now that we are superseded.
    pub fn note(&mut self, outcome: Option<Recovery>, now: Instant) -> bool {
        self.unclaimed_since = match outcome {
            Some(Recovery::Unclaimed) => self.unclaimed_since.or(Some(now)),
            _ => None,
        };
        if outcome != Some(Recovery::Superseded) || self.has_reported_superseded {
            return false;
        }
        self.has_reported_superseded = now - *self.superseded_since.get_or_insert(now) > QUIET_SUPERSEDED;
        self.has_reported_superseded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stranger_takes_over_only_after_an_unbroken_wait() {
        let start = Instant::now();
        let mut standing = Standing::default();
        standing.note(Some(Recovery::Unclaimed), start);
        standing.note(Some(Recovery::Unclaimed), start + TAKEOVER_WAIT / 2);
        assert_eq!(standing.takeover(start + TAKEOVER_WAIT / 2), Takeover::Never);
        assert_eq!(standing.takeover(start + TAKEOVER_WAIT), Takeover::Always);
        standing.note(None, start + TAKEOVER_WAIT);
        assert_eq!(standing.takeover(start + TAKEOVER_WAIT * 2), Takeover::Never);
    }

    #[test]
    fn the_live_redis_may_follow_its_own_generation_at_once() {
        assert_eq!(Standing::agreed(Generation(3)).takeover(Instant::now()), Takeover::From(Generation(3)));
    }

    #[test]
    fn being_superseded_is_reported_late_and_once() {
        let start = Instant::now();
        let mut standing = Standing::default();
        let reports = [0, 1, 2, 3]
            .map(|waits| standing.note(Some(Recovery::Superseded), start + QUIET_SUPERSEDED * waits));
        assert_eq!(reports, [false, false, true, false]);
    }
}
