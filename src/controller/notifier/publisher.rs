//! Queues, batches and retries SNS messages, with one sender for each topic.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;

use super::message_v1::build_message;
use crate::executor::{Context, Signal};
use crate::model::api::{PublishBatch, PublishFailure, SnsMessage};
use crate::model::{ApiError, ApiErrorKind, ApiOperation, Diagnostic, Limit, ServiceKey, Time};
use crate::rate_limit::{Backoff, Cost, Priority};
use crate::rollout::ServiceRecord;

/// How long a partial batch waits for more messages.
const BATCH_DELAY: Duration = Duration::from_millis(250);
/// With the backoff below, the attempts span an outage of about one minute.
const MAX_ATTEMPTS: u32 = 12;
const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Each retried batch consumes one unit, and each delivered batch returns one. A long outage
/// therefore costs one call for each batch, not `MAX_ATTEMPTS`.
const RETRY_BUDGET: u32 = 50;
/// For each topic. When the queue is full, the oldest message is dropped.
const MAX_QUEUE_LENGTH: usize = 10_000;
/// The maximum interval between two deliveries during a flush.
const FLUSH_IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);
/// The delay from the first dropped message to its report, because a controller may never flush.
const DROP_REPORT_DELAY: Duration = Duration::from_secs(60);

type PublishResponse = Result<Vec<PublishFailure>, ApiError>;

#[derive(Clone)]
pub struct Notifier(Rc<SharedState>);

struct SharedState {
    cx: Context,
    account: String,
    outbox: RefCell<Outbox>,
    change_signal: Signal,
}

#[derive(Default)]
struct Outbox {
    /// By topic, oldest first, including messages in flight. An entry exists while its sender runs.
    queues: BTreeMap<String, Vec<QueuedMessage>>,
    /// The ID of each service's latest message, which deduplicates `enqueue_notifications` calls.
    latest_message_ids: BTreeMap<ServiceKey, String>,
    used_retry_budget: u32,
    delivered_at: Time,
    active_flush_count: u32,
    /// By topic: the number of dropped messages, and the error of the last one.
    dropped_messages: BTreeMap<String, (usize, Diagnostic)>,
}

struct QueuedMessage {
    message: SnsMessage,
    attempt_count: u32,
    last_error: Option<Diagnostic>,
}

#[derive(Default)]
struct BatchResult {
    has_deliveries: bool,
    has_retries: bool,
}

impl Notifier {
    pub fn start(cx: &Context, account: impl Into<String>) -> Notifier {
        Notifier(Rc::new(SharedState {
            cx: cx.with_priority(Priority::Background),
            account: account.into(),
            outbox: RefCell::default(),
            change_signal: Signal::default(),
        }))
    }

    /// Queues a message about the current rollout of `record` for each of the rollout's topics.
    pub fn enqueue_notifications(&self, record: &ServiceRecord) {
        let SharedState { cx, account, outbox, change_signal } = &*self.0;
        let Some(message) = build_message(account, cx.get_region(), record) else { return };
        let mut outbox = outbox.borrow_mut();
        let previous_id = outbox.latest_message_ids.insert(record.key.clone(), message.id.clone());
        if previous_id.as_ref() == Some(&message.id) {
            return;
        }
        for topic in record.current_rollout.topic_arns.iter().unique() {
            let queue = outbox.queues.entry(topic.clone()).or_insert_with(|| {
                cx.spawn(self.clone().run_topic_sender(topic.clone()));
                Vec::new()
            });
            queue.push(QueuedMessage {
                message: message.clone(),
                attempt_count: 0,
                last_error: None,
            });
            if queue.len() > MAX_QUEUE_LENGTH {
                queue.remove(0);
                let message = format!(
                    "the notification queue exceeded its limit of {MAX_QUEUE_LENGTH} messages"
                );
                self.record_dropped_message(&mut outbox, topic, Diagnostic::new(message));
            }
        }
        change_signal.notify_all();
    }

    /// Sends the queued messages until a flush timeout expires, and emits a warning for the
    /// remainder.
    pub async fn flush(&self) {
        let SharedState { cx, outbox, change_signal, .. } = &*self.0;
        let started_at = cx.now();
        outbox.borrow_mut().active_flush_count += 1;
        change_signal.notify_all();
        while outbox.borrow().queues.values().any(|queue| !queue.is_empty()) {
            let idle_deadline = started_at.max(outbox.borrow().delivered_at) + FLUSH_IDLE_TIMEOUT;
            let deadline = idle_deadline.min(started_at + FLUSH_TIMEOUT);
            if cx.run_with_deadline(deadline, change_signal.listen()).await.is_none() {
                break;
            }
        }
        let mut outbox = outbox.borrow_mut();
        outbox.active_flush_count -= 1;
        let unsent_messages = (outbox.queues.iter_mut())
            .flat_map(|(topic, queue)| {
                queue.drain(..).map(|queued_message| (topic.clone(), queued_message))
            })
            .collect_vec();
        // Reversed, so that the warning has the error of the oldest message, which had most
        // attempts.
        for (topic, queued_message) in unsent_messages.into_iter().rev() {
            let error = queued_message.last_error.unwrap_or_else(|| {
                Diagnostic::new("no response to PublishBatch was received from SNS")
            });
            self.record_dropped_message(&mut outbox, &topic, error);
        }
        self.report_dropped_messages(&mut outbox);
    }

    /// Sends the queue of `topic`, one batch at a time, until it is empty.
    async fn run_topic_sender(self, topic: String) {
        let SharedState { cx, outbox, change_signal, .. } = &*self.0;
        let mut backoff = Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF);
        let build_batch = || outbox.borrow().build_batch(&topic);
        while !build_batch().is_empty() {
            let is_due = || {
                outbox.borrow().active_flush_count > 0
                    || build_batch().len() == PublishBatch::MAX_BATCH_SIZE
            };
            cx.run_with_deadline(cx.now() + BATCH_DELAY, change_signal.wait_until(is_due)).await;
            let messages = build_batch();
            if messages.is_empty() {
                break;
            }
            let cost = Cost::from_operation(ApiOperation::PublishBatch)
                .with_tokens(Limit::Publish, messages.len() as u32);
            let request = PublishBatch { topic: topic.clone(), messages };
            let response = cx.acquire_permit(cost).await.send(request.clone()).await;
            let batch_result = self.handle_response(&request, &response);
            if batch_result.has_deliveries {
                backoff.reset();
            }
            if batch_result.has_retries {
                cx.sleep(cx.with_rng(|rng| backoff.next_delay(rng))).await;
            }
        }
        outbox.borrow_mut().queues.remove(&topic);
        change_signal.notify_all();
    }

    /// Removes the messages of `request` from the queue, except those that will be retried.
    fn handle_response(&self, request: &PublishBatch, response: &PublishResponse) -> BatchResult {
        let mut outbox = self.0.outbox.borrow_mut();
        let can_retry = outbox.used_retry_budget < RETRY_BUDGET;
        let mut batch_result = BatchResult::default();
        for message in &request.messages {
            let Some(queue) = outbox.queues.get_mut(&request.topic) else { break };
            let Some(index) =
                queue.iter().position(|queued_message| queued_message.message.id == message.id)
            else {
                continue;
            };
            let mut queued_message = queue.remove(index);
            queued_message.attempt_count += 1;
            match find_publish_error(message, response) {
                None => batch_result.has_deliveries = true,
                Some((error, true)) if can_retry && queued_message.attempt_count < MAX_ATTEMPTS => {
                    queue
                        .insert(index, QueuedMessage { last_error: Some(error), ..queued_message });
                    batch_result.has_retries = true;
                }
                Some((error, _)) => self.record_dropped_message(&mut outbox, &request.topic, error),
            }
        }
        if batch_result.has_deliveries {
            outbox.delivered_at = self.0.cx.now();
        }
        outbox.used_retry_budget = (outbox.used_retry_budget + u32::from(batch_result.has_retries))
            .saturating_sub(batch_result.has_deliveries.into());
        self.0.change_signal.notify_all();
        batch_result
    }

    fn record_dropped_message(&self, outbox: &mut Outbox, topic: &str, error: Diagnostic) {
        if outbox.dropped_messages.is_empty() {
            let notifier = self.clone();
            self.0.cx.spawn(async move {
                notifier.0.cx.sleep(DROP_REPORT_DELAY).await;
                notifier.report_dropped_messages(&mut notifier.0.outbox.borrow_mut());
            });
        }
        let previous_count =
            outbox.dropped_messages.get(topic).map_or(0, |(dropped_count, _)| *dropped_count);
        outbox.dropped_messages.insert(topic.to_owned(), (previous_count + 1, error));
    }

    fn report_dropped_messages(&self, outbox: &mut Outbox) {
        for (topic, (dropped_count, error)) in std::mem::take(&mut outbox.dropped_messages) {
            let noun = if dropped_count == 1 { "notification" } else { "notifications" };
            let message = format!("{dropped_count} {noun} could not be sent to {topic}: {error}");
            self.0.cx.emit_warning(None, Diagnostic { message, ..error });
        }
    }
}

impl Outbox {
    /// At most one message for each service: if the first failed, the second would be out of order.
    fn build_batch(&self, topic: &str) -> Vec<SnsMessage> {
        (self.queues.get(topic).into_iter().flatten())
            .map(|queued_message| &queued_message.message)
            .unique_by(|message| &message.group)
            .take(PublishBatch::MAX_BATCH_SIZE)
            .cloned()
            .collect()
    }
}

/// The error for `message` in `response`, and whether it is retryable. `None` if it was delivered.
fn find_publish_error(
    message: &SnsMessage,
    response: &PublishResponse,
) -> Option<(Diagnostic, bool)> {
    match response {
        Ok(failures) => (failures.iter().find(|failure| failure.id == message.id))
            .map(|failure| (Diagnostic::new(&failure.reason), failure.is_retryable)),
        // The default hint would name `sns:PublishBatch`, which is not an IAM action.
        Err(error) if error.kind == ApiErrorKind::Denied => {
            let diagnostic = Diagnostic::from(error.clone());
            Some((
                diagnostic.with_hint("allow sns:Publish on the topic in the caller's IAM policy"),
                false,
            ))
        }
        Err(error) => {
            let is_retryable = error.is_transient() || error.kind == ApiErrorKind::Credentials;
            Some((error.clone().into(), is_retryable))
        }
    }
}
