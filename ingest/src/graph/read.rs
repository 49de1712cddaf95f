use std::sync::Arc;

use likestream_common::StoreResult;
use likestream_common::redis::{Answer, Load, Question, Ticket};

use super::gather::Call;
use super::servers::Servers;
use super::{Failure, Graph};

pub struct Reads;

impl Call for Reads {
    type Job = (Arc<Question>, Vec<Load>);
    type Reply = (Ticket, Answer);

    const LANES: usize = 2;
    const CAPACITY: usize = 2000;

    fn weight((question, loads): &Self::Job) -> usize {
        question.size() + loads.iter().map(Load::rows).sum::<usize>()
    }

    async fn run(servers: &Servers, jobs: &[Self::Job]) -> StoreResult<Vec<Self::Reply>> {
        let requests: Vec<(&Question, &[Load])> =
            jobs.iter().map(|(question, loads)| (&**question, &loads[..])).collect();
        let (ticket, answers) =
            servers.twice_if_stale(|| servers.store.redis.read(&requests, servers.cache)).await?;
        Ok(answers.into_iter().map(|answer| (ticket, answer)).collect())
    }
}

impl Graph {
    /// Gives an answer in which nothing is unknown.
    pub async fn read(&self, question: Question) -> Result<Answer, Failure> {
        let question = Arc::new(question);
        self.when_open(|| self.read_and_load(&question)).await
    }

    async fn read_and_load(&self, question: &Arc<Question>) -> Result<Answer, Failure> {
        // Every load is sent again, so that the rounds end even if Redis evicts as fast as we install.
        let mut loads = Vec::new();
        loop {
            let ((_, sent), (ticket, answer)) = self.reads.submit((question.clone(), loads)).await?;
            loads = sent;
            if loads.is_empty() {
                self.count_cache_use(answer.unknown.size() == 0);
            }
            if answer.unknown.size() == 0 {
                return Ok(answer);
            }
            loads.push(self.load(ticket, answer.unknown).await?);
        }
    }
}
