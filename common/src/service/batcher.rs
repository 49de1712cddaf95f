//! Lets concurrent requests share one call. Whatever is waiting goes as soon as the call before is done.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::model::{StoreError, StoreResult};

/// Above the most requests that may be in flight, so only abandoned jobs could fill it.
const QUEUE_LENGTH: usize = 200_000;

/// One call at a time makes larger calls, which cost less for each job.
/// A second starts only beside a full one, or one that has taken this long.
const OVERTAKE_AFTER: Duration = Duration::from_millis(10);

pub(crate) struct Batcher<Job, Reply> {
    queue: mpsc::Sender<(Job, oneshot::Sender<StoreResult<Reply>>)>,
}

impl<Job: Send + 'static, Reply: Send + 'static> Batcher<Job, Reply> {
    /// `call` gets the context and some jobs, and gives one reply for each, in order.
    /// It gets no more jobs once their weights reach `capacity`.
    pub fn start<C, F>(
        context: C,
        capacity: usize,
        weight: fn(&Job) -> usize,
        call: fn(C, Vec<Job>) -> F,
    ) -> Self
    where
        C: Clone + Send + 'static,
        F: Future<Output = StoreResult<Vec<Reply>>> + Send + 'static,
    {
        let (queue, mut waiting) = mpsc::channel::<(Job, oneshot::Sender<_>)>(QUEUE_LENGTH);
        tokio::spawn(async move {
            let lanes = Arc::new(Semaphore::new(2));
            let mut was_full = false;
            while let Ok(lane) = lanes.clone().acquire_owned().await {
                let Some(first) = waiting.recv().await else { return };
                if !was_full {
                    drop(tokio::time::timeout(OVERTAKE_AFTER, lanes.acquire()).await);
                }
                // Lets requests that have already arrived reach the queue.
                tokio::task::yield_now().await;
                let (mut jobs, mut senders) = (Vec::new(), Vec::new());
                let mut total = 0;
                let mut next = Some(first);
                while let Some((job, sender)) = next {
                    if !sender.is_closed() {
                        total += weight(&job);
                        jobs.push(job);
                        senders.push(sender);
                    }
                    next = if total < capacity { waiting.try_recv().ok() } else { None };
                }
                was_full = total >= capacity;
                if !jobs.is_empty() {
                    let replies = call(context.clone(), jobs);
                    tokio::spawn(async move {
                        let replies = match replies.await {
                            Ok(replies) => replies.into_iter().map(Ok).collect(),
                            Err(error) => Vec::from_iter(senders.iter().map(|_| Err(error.clone()))),
                        };
                        drop(lane);
                        for (sender, reply) in senders.into_iter().zip(replies) {
                            let _ = sender.send(reply);
                        }
                    });
                }
            }
        });
        Self { queue }
    }

    /// The call that serves the job begins after this one does.
    pub async fn submit(&self, job: Job) -> StoreResult<Reply> {
        let (sender, reply) = oneshot::channel();
        self.queue.try_send((job, sender)).map_err(|_| StoreError::Overloaded)?;
        // The sender is dropped only as the process ends.
        reply.await.map_err(|_| StoreError::TimedOut)?
    }
}
