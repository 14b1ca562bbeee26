//! Collects usage measurements from reads that may fail independently.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;

use super::usage::LimitUsage;
use crate::executor::Context;
use crate::model::api::PaginatedRequest;
use crate::model::{ApiError, ApiOperation, Limit, Request};

const RETRY_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends optional reads and collects the measured usage. A failed read emits a note and returns
/// `None`.
pub struct UsageCollector {
    pub cx: Context,
    usage: RefCell<BTreeMap<Limit, Vec<LimitUsage>>>,
    failed_operations: RefCell<BTreeSet<ApiOperation>>,
}

impl UsageCollector {
    pub fn new(cx: &Context) -> UsageCollector {
        UsageCollector {
            cx: cx.with_retry_timeout(RETRY_TIMEOUT),
            usage: RefCell::default(),
            failed_operations: RefCell::default(),
        }
    }

    pub async fn send_request<R: Request>(&self, request: R) -> Option<R::Output> {
        self.cx.send_with_retry(request).await.map_err(|error| self.report_error(error)).ok()
    }

    pub async fn list_all_pages<L: PaginatedRequest>(&self, request: L) -> Option<Vec<L::Item>> {
        self.cx.list_all_pages(request).await.map_err(|error| self.report_error(error)).ok()
    }

    /// Sends one request per `batch_size` of `ids`, and concatenates the responses. Returns `None`
    /// if any request fails, because a partial result would undercount.
    pub async fn send_batches<T: Clone, R: Request<Output: IntoIterator>>(
        &self,
        ids: &[T],
        batch_size: usize,
        build_request: impl Fn(Vec<T>) -> R,
    ) -> Option<Vec<<R::Output as IntoIterator>::Item>> {
        let responses = join_all(
            ids.chunks(batch_size).map(|ids| self.send_request(build_request(ids.to_vec()))),
        )
        .await;
        let responses: Option<Vec<_>> = responses.into_iter().collect();
        Some(responses?.into_iter().flatten().collect())
    }

    /// Emits a note for the first error of each API operation.
    pub fn report_error(&self, error: ApiError) {
        if self.failed_operations.borrow_mut().insert(error.api) {
            self.cx.emit_note(None, format!("cannot read some usage values: {error}"));
        }
    }

    pub fn record_usage(&self, limit: Limit, usage: LimitUsage) {
        self.usage.borrow_mut().entry(limit).or_default().push(usage);
    }

    pub fn take_usage(&self, limit: Limit) -> Vec<LimitUsage> {
        self.usage.borrow_mut().remove(&limit).unwrap_or_default()
    }
}
