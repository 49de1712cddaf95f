//! Accepting a purge. Consumers run it.

use crate::mysql::{Purge, PurgeJob, PurgeState};
use crate::settings::BacklogSettings;
use crate::{Node, Store, StoreResult};

impl Store {
    /// `limits` are those of live writes. The purge keeps to a share of them.
    pub async fn start_purge(&self, nodes: &[Node], limits: BacklogSettings) -> StoreResult<Purge> {
        let id = format!("{:032x}", rand::random::<u128>());
        let survey = self.redis.survey().await?;
        let job =
            PurgeJob { id, cutoff: self.redis.draw_line(&survey).await?, limits: survey.tighten(limits) };
        let mut session = self.mysql.session().await?;
        session.add_purge(&job, nodes).await?;
        session.finish();
        Ok(Purge { id: job.id, state: PurgeState::Running, removed: 0, accepted_at: job.cutoff.to_rfc3339() })
    }
}
