//! Amazon SNS.

use aws_sdk_sns::config::{Builder, Region};
use aws_sdk_sns::types::PublishBatchRequestEntry;
use itertools::Itertools;

use super::error::{SendError, SendResult};
use super::error_codes::is_throttling_code;
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::api::{PublishBatch, PublishFailure, SnsMessage};

const MAX_GROUP_ID_CHARS: usize = 128;

impl SendRequest for PublishBatch {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        if self.messages.is_empty() {
            return Ok(Vec::new());
        }
        let is_fifo = self.topic.ends_with(".fifo");
        let entries =
            self.messages.iter().map(|message| build_entry(message, is_fifo)).try_collect()?;
        let request = clients.get_sns().publish_batch().topic_arn(&self.topic);
        let mut request = request.set_publish_batch_request_entries(Some(entries)).customize();
        // The request must be sent to the topic's Region, which may differ from the cluster's.
        if let Some(region) = self.topic.split(':').nth(3) {
            request =
                request.config_override(Builder::new().region(Region::new(region.to_owned())));
        }
        let response = request.send().await?;
        // SNS lists every entry in `Successful` or `Failed`. An unlisted entry has an unknown outcome.
        let has_result = |id: &str| {
            response.successful().iter().any(|entry| entry.id() == Some(id))
                || response.failed().iter().any(|entry| entry.id() == id)
        };
        if let Some(message) = self.messages.iter().find(|message| !has_result(&message.id)) {
            return Err(SendError::from_missing_member(&format!(
                "result for entry {}",
                message.id
            )));
        }
        let failures = response.failed().iter().map(|entry| PublishFailure {
            id: entry.id.clone(),
            is_retryable: !entry.sender_fault || is_throttling_code(&entry.code),
            reason: [Some(entry.code()), entry.message()].into_iter().flatten().join(": "),
        });
        Ok(failures.collect())
    }
}

fn build_entry(message: &SnsMessage, is_fifo: bool) -> SendResult<PublishBatchRequestEntry> {
    let group_id = is_fifo.then(|| message.group.chars().take(MAX_GROUP_ID_CHARS).collect());
    let entry = PublishBatchRequestEntry::builder()
        .id(&message.id)
        .message(&message.body)
        .set_message_deduplication_id(is_fifo.then(|| message.id.clone()))
        .set_message_group_id(group_id);
    Ok(entry.build()?)
}
