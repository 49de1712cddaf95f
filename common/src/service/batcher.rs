//! Lets concurrent requests share one call. Whatever is waiting goes as soon as the call before is done.

use std::sync::Arc;
use std::time::Duration;

use likestream_common::StoreResult;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::Failure;
use super::servers::Servers;

/// Above the most requests that may be in flight, so only abandoned jobs could fill it.
const QUEUE_LENGTH: usize = 200_000;

/// One call at a time makes larger calls, which cost less for each job.
/// A second starts only beside a slow or a full one.
const OVERTAKE_AFTER: Duration = Duration::from_millis(10);

pub trait Call: Copy + Send + Sync + 'static {
    type Job: Send + Sync + 'static;
    type Reply: Send + 'static;

    /// A call takes no more jobs once their weights add up to this.
    const CAPACITY: usize;

    fn weight(job: &Self::Job) -> usize;

    /// Gives one reply for each job, in order.
    fn run(
        &self,
        servers: &Servers,
        jobs: &[Self::Job],
    ) -> impl Future<Output = StoreResult<Vec<Self::Reply>>> + Send;
}

type ReplySender<C> = oneshot::Sender<StoreResult<(<C as Call>::Job, <C as Call>::Reply)>>;

pub struct Gatherer<C: Call> {
    queue: mpsc::Sender<(C::Job, ReplySender<C>)>,
}

impl<C: Call> Gatherer<C> {
    pub fn start(call: C, servers: &Arc<Servers>) -> Self {
        let (queue, waiting) = mpsc::channel(QUEUE_LENGTH);
        tokio::spawn(dispatch(call, servers.clone(), waiting));
        Self { queue }
    }

    /// The call that serves the job begins after this one does. The job comes back with its reply.
    pub async fn submit(&self, job: C::Job) -> Result<(C::Job, C::Reply), Failure> {
        let (sender, reply) = oneshot::channel();
        self.queue.try_send((job, sender)).map_err(|_| Failure::TimedOut)?;
        Ok(reply.await.map_err(|_| Failure::TimedOut)??)
    }
}

async fn dispatch<C: Call>(
    call: C,
    servers: Arc<Servers>,
    mut waiting: mpsc::Receiver<(C::Job, ReplySender<C>)>,
) {
    let (lanes, mut was_full) = (Arc::new(Semaphore::new(2)), false);
    while let Ok(lane) = lanes.clone().acquire_owned().await {
        let Some(first) = waiting.recv().await else { return };
        if !was_full {
            drop(tokio::time::timeout(OVERTAKE_AFTER, lanes.acquire()).await);
        }
        // Lets requests that have already arrived reach the queue.
        tokio::task::yield_now().await;
        let (mut jobs, mut senders, mut weight) = (Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        while let Some((job, sender)) = next {
            if !sender.is_closed() {
                weight += C::weight(&job);
                jobs.push(job);
                senders.push(sender);
            }
            next = if weight < C::CAPACITY { waiting.try_recv().ok() } else { None };
        }
        was_full = weight >= C::CAPACITY;
        if !jobs.is_empty() {
            let servers = servers.clone();
            tokio::spawn(async move {
                let replies = call.run(&servers, &jobs).await;
                drop(lane);
                answer::<C>(jobs, senders, replies);
            });
        }
    }
}

fn answer<C: Call>(jobs: Vec<C::Job>, senders: Vec<ReplySender<C>>, replies: StoreResult<Vec<C::Reply>>) {
    match replies {
        Ok(replies) => {
            for (sender, job_and_reply) in senders.into_iter().zip(jobs.into_iter().zip(replies)) {
                let _ = sender.send(Ok(job_and_reply));
            }
        }
        Err(error) => {
            for sender in senders {
                let _ = sender.send(Err(error.clone()));
            }
        }
    }
}
