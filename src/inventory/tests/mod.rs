mod address_reuse;
mod claim;
mod placement_backoff;
mod quota_usage;
mod readiness;
mod registration;
mod tracked_task;
