//! Amazon CloudWatch Logs.

use aws_smithy_types::DateTime;

use super::convert::{build_page, require_member, to_epoch_millis, to_time};
use super::error::SendResult;
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::api::{DescribeLogGroups, FilterLogEvents, GetLogEvents, StreamFilter};
use crate::model::{LogEvent, Time};

/// The largest `limit` that GetLogEvents accepts.
const MAX_EVENTS_PER_CALL: u32 = 10_000;
/// GetLogEvents may return empty pages before the last events of a stream.
const MAX_TAIL_PAGES: usize = 5;

impl SendRequest for DescribeLogGroups {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let prefix = Some(self.prefix.clone()).filter(|prefix| !prefix.is_empty());
        let request = clients.get_logs().describe_log_groups().set_log_group_name_prefix(prefix);
        let response = request.set_next_token(self.page_token.clone()).send().await?;
        let groups = require_member(response.log_groups.as_ref(), "logGroups")?;
        let names = groups.iter().filter_map(|group| group.log_group_name.clone());
        Ok(build_page(names, response.next_token()))
    }
}

impl SendRequest for FilterLogEvents {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients
            .get_logs()
            .filter_log_events()
            .log_group_name(&self.group)
            .start_time(to_epoch_millis(self.since))
            .set_next_token(self.page_token.clone());
        // AWS rejects an empty `prefix` and empty `names`.
        let request = match &self.streams {
            StreamFilter::Prefix(prefix) if prefix.is_empty() => request,
            StreamFilter::Prefix(prefix) => request.log_stream_name_prefix(prefix),
            StreamFilter::Names(names) if names.is_empty() => return Ok(build_page([], None)),
            StreamFilter::Names(names) => request.set_log_stream_names(Some(names.clone())),
        };
        let response = request.send().await?;
        let events = require_member(response.events, "events")?.into_iter().map(|event| LogEvent {
            id: event.event_id.unwrap_or_default(),
            stream: event.log_stream_name.unwrap_or_default(),
            timestamp: convert_timestamp(event.timestamp),
            message: event.message.unwrap_or_default(),
        });
        Ok(build_page(events, response.next_token.as_deref()))
    }
}

impl SendRequest for GetLogEvents {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        if self.count == 0 {
            return Ok(Vec::new());
        }
        let request = clients
            .get_logs()
            .get_log_events()
            .log_group_name(&self.group)
            .log_stream_name(&self.stream)
            .start_from_head(false)
            .limit(self.count.min(MAX_EVENTS_PER_CALL).cast_signed());
        let mut page_token = None;
        for _ in 0..MAX_TAIL_PAGES {
            let response = request.clone().set_next_token(page_token.clone()).send().await?;
            let events = require_member(response.events, "events")?;
            if events.is_empty() && response.next_backward_token != page_token {
                page_token = response.next_backward_token;
                continue;
            }
            let events = events.into_iter().enumerate().map(|(index, event)| LogEvent {
                // GetLogEvents returns no event IDs.
                id: format!("{}/{}/{index}", self.stream, event.timestamp.unwrap_or(0)),
                stream: self.stream.clone(),
                timestamp: convert_timestamp(event.timestamp),
                message: event.message.unwrap_or_default(),
            });
            return Ok(events.collect());
        }
        Ok(Vec::new())
    }
}

fn convert_timestamp(epoch_millis: Option<i64>) -> Time {
    to_time(&DateTime::from_millis(epoch_millis.unwrap_or(0)))
}
