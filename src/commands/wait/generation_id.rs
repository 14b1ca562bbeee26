//! Identifies the generation that a command waits for.

use crate::model::IdempotencyToken;
use crate::rollout::ServiceRecord;

/// A generation number and its request token. The number alone is not unique after the state table
/// is restored or deleted.
#[derive(Clone)]
pub struct GenerationId {
    pub number: u64,
    request_token: Option<IdempotencyToken>,
}

impl GenerationId {
    pub fn new(record: &ServiceRecord, number: u64) -> GenerationId {
        GenerationId { number, request_token: record.find_request_token(number).cloned() }
    }

    /// Whether `record` is a later version of the record in which this generation was created.
    pub fn is_in_history_of(&self, record: &ServiceRecord) -> bool {
        let recorded_token = record.find_request_token(self.number);
        self.number <= record.current_rollout.generation
            && (recorded_token.is_none() || recorded_token == self.request_token.as_ref())
    }
}
