//! SNS.

use std::collections::BTreeSet;
use std::time::Duration;

use super::handler::HandleRequest;
use crate::model::api::{PublishBatch, PublishFailure, SnsMessage};
use crate::model::{ApiOperation, Limit, Time};
use crate::sim::fault_injection::sample_fault;
use crate::sim::limits::try_consume_tokens;
use crate::sim::response::{
    ServiceResult, build_not_found_error, validate_batch_size, validate_parameter,
};
use crate::sim::state::{AccountState, InjectedFault};

const MAX_MESSAGES: usize = 10_000;

const DEDUPLICATION_WINDOW: Duration = Duration::from_mins(5);

/// Adds a topic. If `arn` ends in `.fifo`, it deduplicates messages by ID for five minutes.
pub fn add_topic(account: &mut AccountState, arn: &str) {
    account.topics.entry(arn.to_owned()).or_default();
}

pub fn list_published_messages<'a>(account: &'a AccountState, topic: &str) -> Vec<&'a SnsMessage> {
    let messages = account.topics.get(topic).into_iter().flat_map(|topic| &topic.messages);
    messages.map(|(_, message)| message).collect()
}

fn deliver_message(
    account: &mut AccountState,
    arn: &str,
    message: &SnsMessage,
) -> Result<(), PublishFailure> {
    let build_failure = |is_retryable, reason: &str| {
        Err(PublishFailure { id: message.id.clone(), is_retryable, reason: reason.into() })
    };
    let is_fifo = arn.ends_with(".fifo");
    if is_fifo && message.group.is_empty() {
        return build_failure(false, "InvalidParameter: a FIFO topic needs a MessageGroupId");
    }
    if sample_fault(account, InjectedFault::FailedEntry, ApiOperation::PublishBatch) {
        return build_failure(true, "InternalError");
    }
    let messages = &mut account.topics.entry(arn.to_owned()).or_default().messages;
    let mut recent_messages = messages
        .iter()
        .rev()
        .take_while(|(published_at, _)| account.now < *published_at + DEDUPLICATION_WINDOW);
    if !(is_fifo && recent_messages.any(|(_, recent_message)| recent_message.id == message.id)) {
        messages.push_back((account.now, message.clone()));
        messages.drain(..messages.len().saturating_sub(MAX_MESSAGES));
    }
    Ok(())
}

impl HandleRequest for PublishBatch {
    const RATE_LIMITS: &[Limit] = &[];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        let messages = &self.messages;
        validate_batch_size("PublishBatchRequestEntries", messages.len(), 10)?;
        try_consume_tokens(account, &[Limit::Publish], messages.len() as u32)?;
        account
            .topics
            .get(&self.topic)
            .ok_or_else(|| build_not_found_error("NotFound: Topic does not exist"))?;
        let ids: BTreeSet<&String> = messages.iter().map(|message| &message.id).collect();
        validate_parameter(
            ids.len() == messages.len(),
            "Two or more batch entries have the same Id.",
        )?;
        let is_valid_id = |id: &&String| {
            (1..=80).contains(&id.len())
                && id
                    .chars()
                    .all(|character| character.is_ascii_alphanumeric() || "-_".contains(character))
        };
        validate_parameter(ids.iter().all(is_valid_id), "The Id of a batch entry is not valid.")?;
        let byte_count: usize = messages.iter().map(|message| message.body.len()).sum();
        validate_parameter(byte_count <= 256 * 1024, "The batch is longer than the limit.")?;
        Ok(messages
            .iter()
            .filter_map(|message| deliver_message(account, &self.topic, message).err())
            .collect())
    }
}
