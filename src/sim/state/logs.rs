//! CloudWatch Logs groups and their lines.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::launch_spec::LaunchSpec;
use crate::model::api::{DescribeLogGroups, FilterLogEvents, GetLogEvents, Page, StreamFilter};
use crate::model::{LogEvent, Time};
use crate::sim::response::{
    ServiceResult, build_not_found_error, paginate_by_index, paginate_by_key, parse_page_token,
    validate_batch_size,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Logs {
    pub groups: BTreeSet<String>,
    pub lines: VecDeque<LogLine>,
}

impl Logs {
    pub fn list_groups(&self, call: &DescribeLogGroups) -> ServiceResult<Page<String>> {
        let names = self.groups.iter().filter(|name| name.starts_with(&call.prefix));
        paginate_by_index(names.cloned(), &call.page_token, 50)
    }

    fn has_group(&self, group: &str) -> bool {
        self.groups.contains(group)
    }

    /// Creates the log groups that `launch_spec` may create, and returns whether all its groups
    /// exist.
    pub fn ensure_log_groups(&mut self, launch_spec: &LaunchSpec) -> bool {
        let mut log_configs =
            launch_spec.containers.iter().filter_map(|container| container.log_config.as_ref());
        log_configs.all(|log_config| {
            self.has_group(&log_config.group)
                || log_config.can_create_group && self.groups.insert(log_config.group.clone())
        })
    }

    fn iter_lines_since(
        &self,
        group: &str,
        since: Time,
    ) -> ServiceResult<impl DoubleEndedIterator<Item = &LogLine>> {
        if !self.has_group(group) {
            return Err(build_not_found_error(
                "ResourceNotFoundException: The specified log group does not exist.",
            ));
        }
        let first_index = self.lines.partition_point(|line| line.timestamp < since);
        Ok(self.lines.range(first_index..).filter(move |line| line.group == group))
    }

    pub fn filter_events(&self, call: &FilterLogEvents) -> ServiceResult<Page<LogEvent>> {
        if let StreamFilter::Names(names) = &call.streams {
            validate_batch_size("logStreamNames", names.len(), 100)?;
        }
        let first_serial: u64 = parse_page_token(&call.page_token)?;
        let matching_lines = self.iter_lines_since(&call.group, call.since)?.filter(|line| {
            line.serial >= first_serial
                && match &call.streams {
                    StreamFilter::Prefix(prefix) => line.stream.starts_with(prefix),
                    StreamFilter::Names(names) => names.contains(&line.stream),
                }
        });
        Ok(paginate_by_key(matching_lines.map(|line| (line.serial, line.to_event())), 1000))
    }

    pub fn get_last_events(&self, call: &GetLogEvents) -> ServiceResult<Vec<LogEvent>> {
        let lines = self.iter_lines_since(&call.group, Time::EPOCH)?;
        let stream_lines: Vec<&LogLine> = lines.filter(|line| line.stream == call.stream).collect();
        if stream_lines.is_empty() {
            return Err(build_not_found_error(
                "ResourceNotFoundException: The specified log stream does not exist.",
            ));
        }
        let skipped_count = stream_lines.len().saturating_sub(call.count as usize);
        Ok(stream_lines.into_iter().skip(skipped_count).map(LogLine::to_event).collect())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LogLine {
    pub serial: u64,
    pub group: String,
    pub stream: String,
    #[serde(rename = "at")]
    pub timestamp: Time,
    pub message: String,
}

impl LogLine {
    fn to_event(&self) -> LogEvent {
        let LogLine { serial, stream, timestamp, message, .. } = self.clone();
        LogEvent { id: format!("{serial:020}"), stream, timestamp, message }
    }
}
