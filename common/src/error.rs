pub type StoreResult<T> = Result<T, StoreError>;

/// Why a call to Redis or MySQL failed. Messages never hold a password.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The call may or may not have run.
    #[error("Redis: {0}")]
    Redis(String),
    #[error("MySQL: {0}")]
    Mysql(String),
    /// MySQL gave up a statement over a lock. The transaction can be done again.
    #[error("MySQL: {0}")]
    Contention(String),
    /// A partition waits for a recovery, a failover or a slot move. The script changed nothing.
    #[error("Redis is failing over or moving a slot, or waits for a consumer to recover it")]
    Closed,
    /// The backlog, or Redis's memory, is at its limit.
    #[error("the backlog is full")]
    Full,
    /// Trying again cannot help: an operator must change something.
    #[error("{0}")]
    Setup(String),
}
