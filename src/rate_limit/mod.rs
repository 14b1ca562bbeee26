//! Client-side rate limiting: token buckets, a circuit breaker for each operation, and the order in
//! which queued calls are admitted.

mod admission_queue;
mod backoff;
mod circuit_breaker;
mod cost;
mod fair_queue;
mod rate_limiter;
#[cfg(test)]
mod tests;
mod token_bucket;

pub use self::admission_queue::{AdmissionQueue, Priority};
pub use self::backoff::Backoff;
pub use self::cost::Cost;
pub use self::fair_queue::{FairQueue, FairQueueEntry, VirtualFinishTime};
pub use self::rate_limiter::RateLimiter;
