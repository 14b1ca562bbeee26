//! Requests to Amazon SNS.

use serde::{Deserialize, Serialize};

/// The reply contains only the entries that failed.
#[derive(Clone, Debug, PartialEq)]
pub struct PublishBatch {
    pub topic: String,
    pub messages: Vec<SnsMessage>,
}

impl PublishBatch {
    pub const MAX_BATCH_SIZE: usize = 10;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnsMessage {
    /// The entry ID, and the deduplication ID on a FIFO topic: up to 80 letters, digits and `-`.
    pub id: String,
    /// The message group ID on a FIFO topic.
    pub group: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PublishFailure {
    pub id: String,
    /// `false` if SNS set `SenderFault` for a reason other than throttling.
    pub is_retryable: bool,
    pub reason: String,
}
