//! Merges log streams by timestamp, and deduplicates events across overlapping reads.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;

use crate::commands::awslogs::LogLocation;
use crate::executor::Context;
use crate::model::api::{FilterLogEvents, PaginatedRequest, StreamFilter};
use crate::model::{ApiError, ApiErrorKind, Event, LogEvent, TaskId, Time};

const STREAM_BATCH_SIZE: usize = 100;
/// Maximum delay of an event relative to a newer event of another stream. Consecutive reads overlap
/// by this duration.
const MAX_DELIVERY_DELAY: Duration = Duration::from_secs(20);

pub struct LogTail {
    since: Time,
    /// Keyed by log group, then by stream name.
    streams: BTreeMap<String, BTreeMap<String, LogStream>>,
    newest_event_time: Time,
}

struct LogStream {
    task: TaskId,
    location: LogLocation,
    /// Every event before this time has been emitted.
    watermark: Time,
    /// The timestamp and ID of each emitted event at or after `watermark`.
    emitted_events: BTreeSet<(Time, String)>,
}

impl LogStream {
    fn advance_watermark(&mut self, watermark: Time) {
        self.watermark = self.watermark.max(watermark);
        while self.emitted_events.first().is_some_and(|(timestamp, _)| *timestamp < self.watermark)
        {
            self.emitted_events.pop_first();
        }
    }
}

/// A paginated FilterLogEvents request. It buffers one page at a time, to bound memory use.
struct PageCursor {
    location: LogLocation,
    next_request: Option<FilterLogEvents>,
    events: VecDeque<LogEvent>,
}

impl LogTail {
    pub fn new(since: Time) -> LogTail {
        LogTail { since, streams: BTreeMap::new(), newest_event_time: since }
    }

    pub fn add_stream(&mut self, task: &TaskId, location: &LogLocation) {
        let group = self.streams.entry(location.group.clone()).or_default();
        let create_stream = || LogStream {
            task: task.clone(),
            location: location.clone(),
            watermark: self.since,
            emitted_events: BTreeSet::new(),
        };
        group.entry(location.get_stream_name(task)).or_insert_with(create_stream);
    }

    /// Emits every new line, oldest first. Returns the number of lines.
    pub async fn emit_new_lines(&mut self, cx: &Context) -> Result<usize, ApiError> {
        let (mut cursors, mut line_count) = (self.build_cursors(), 0);
        loop {
            let empty_cursors = cursors.iter_mut().filter(|cursor| cursor.events.is_empty());
            try_join_all(empty_cursors.map(|cursor| cursor.fill_buffer(cx))).await?;
            cursors.retain(|cursor| !cursor.events.is_empty());
            let oldest_cursor = cursors
                .iter_mut()
                .min_by_key(|cursor| cursor.events.front().map(|event| event.timestamp));
            let Some(cursor) = oldest_cursor else { break };
            if let Some(event) = cursor.events.pop_front() {
                line_count += usize::from(self.emit_event(cx, &cursor.location.group, event));
            }
        }
        for stream in self.streams.values_mut().flat_map(BTreeMap::values_mut) {
            stream.advance_watermark(self.newest_event_time - MAX_DELIVERY_DELAY);
        }
        Ok(line_count)
    }

    /// Builds one cursor per batch of streams. Streams are selected by name, because another
    /// service may use the same prefix.
    fn build_cursors(&self) -> Vec<PageCursor> {
        let mut cursors = Vec::new();
        for (group, streams) in &self.streams {
            // New streams have an earlier watermark, so they are batched separately.
            let sorted_streams =
                streams.iter().sorted_by_key(|(_, stream)| stream.watermark).collect_vec();
            let watermark_groups =
                sorted_streams.chunk_by(|(_, left), (_, right)| left.watermark == right.watermark);
            for batch in watermark_groups.flat_map(|streams| streams.chunks(STREAM_BATCH_SIZE)) {
                let Some((_, first_stream)) = batch.first() else { continue };
                let names = batch.iter().map(|(name, _)| name.to_string()).collect();
                cursors.push(PageCursor {
                    location: first_stream.location.clone(),
                    next_request: Some(FilterLogEvents {
                        group: group.clone(),
                        streams: StreamFilter::Names(names),
                        since: first_stream.watermark,
                        page_token: None,
                    }),
                    events: VecDeque::new(),
                });
            }
        }
        cursors
    }

    fn emit_event(&mut self, cx: &Context, group: &str, event: LogEvent) -> bool {
        let LogEvent { id, stream: name, timestamp, message } = event;
        let Some(stream) = self.streams.get_mut(group).and_then(|group| group.get_mut(&name))
        else {
            return false;
        };
        if timestamp < stream.watermark || !stream.emitted_events.insert((timestamp, id)) {
            return false;
        }
        let (task, container) = (stream.task.clone(), stream.location.container.clone());
        cx.emit_event(Event::Log { task, container, timestamp, line: message });
        // A timestamp from a fast clock must not advance the watermarks of other streams.
        let timestamp = timestamp.min(cx.now());
        stream.advance_watermark(timestamp - MAX_DELIVERY_DELAY);
        self.newest_event_time = self.newest_event_time.max(timestamp);
        true
    }
}

impl PageCursor {
    /// Reads pages until `events` is not empty or there is no next page.
    async fn fill_buffer(&mut self, cx: &Context) -> Result<(), ApiError> {
        while self.events.is_empty()
            && let Some(request) = self.next_request.take()
        {
            match cx.send_with_retry(request.clone()).await {
                Ok(page) => {
                    self.events = page.items.into();
                    self.next_request =
                        page.next_token.map(|page_token| request.with_page_token(page_token));
                }
                // A stream, and possibly its group, does not exist until the container first
                // starts.
                Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => {}
                Err(error) => return Err(self.location.redact_error(error)),
            }
        }
        Ok(())
    }
}
