//! Creates the state table on the first write.

use crate::executor::Context;
use crate::model::api::{CreateTable, PutItem, TABLE_NAME, UpdateContinuousBackups};
use crate::model::{ApiError, ApiErrorKind, Diagnostic, WriteOutcome, timing};

/// Creates the table, and sends `request` once the table is ACTIVE.
pub(super) async fn create_table_and_put(cx: &Context, request: PutItem) -> Result<(), ApiError> {
    let is_creator = match cx.send_once(CreateTable).await {
        Err(error) if !error.is_rejection() => {
            cx.send_with_retry(CreateTable).await?
                || error.get_write_outcome() == WriteOutcome::Unknown
        }
        response => response?,
    };
    let deadline = cx.now() + timing::TABLE_CREATION_TIMEOUT;
    let response = loop {
        match cx.send_with_retry(request.clone()).await {
            Err(ApiError { kind: ApiErrorKind::NotFound, .. }) if cx.now() < deadline => {
                cx.sleep(timing::MIN_POLL_INTERVAL).await
            }
            response => break response,
        }
    };
    if is_creator {
        enable_point_in_time_recovery(cx).await;
    }
    response
}

/// Emits a warning on failure, because no rollout depends on point-in-time recovery.
async fn enable_point_in_time_recovery(cx: &Context) {
    let backup_cx = cx.with_retry_timeout(timing::BACKUP_RETRY_TIMEOUT);
    if let Err(error) = backup_cx.send_with_retry(UpdateContinuousBackups).await {
        let message = format!("the new table {TABLE_NAME} has no point-in-time recovery: {error}");
        let hint = format!(
            "aws dynamodb update-continuous-backups --table-name {TABLE_NAME} \
             --point-in-time-recovery-specification PointInTimeRecoveryEnabled=true"
        );
        cx.emit_warning(None, Diagnostic::new(message).with_hint(hint));
    }
}
