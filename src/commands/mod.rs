//! The commands, each an `async fn` over a [`crate::executor::Context`].

mod action;
mod apply;
mod artifacts;
mod autoscaling;
mod awslogs;
mod controller;
mod definitions;
mod deployment_percentages;
mod generation;
mod identity;
mod import;
mod limits;
mod live_service;
mod live_state;
mod log_options;
mod logs;
mod lookup;
mod records;
mod result;
mod rollout;
mod run;
mod running_digests;
mod status;
mod sync;
mod throttled;
mod wait;

pub use action::Action;
pub use apply::{
    AccountSnapshot, ApplyRequest, CanaryStepPreview, Preview, ServicePreview, TagLookup,
    apply_manifests, preview_apply,
};
pub use artifacts::check_artifacts;
pub use controller::run_controller;
pub use identity::verify_identity;
pub use import::{ImportResult, SkippedService, import_services};
pub use limits::{LimitReport, LimitUsage, QuotaCode, report_limits};
pub use logs::{LogQuery, read_last_lines, stream_logs};
pub use lookup::{ServiceSelection, find_service, find_services};
pub use result::{CommandReport, ServiceOutcome, ServiceReport};
pub use rollout::{RolloutCommand, run_rollout_command};
pub use run::{OneOffOptions, OneOffOutcome, run_one_off_task};
pub use status::{get_statuses, watch_statuses};
pub use throttled::{ThrottledCalls, ThrottlingReport, find_throttled_calls};
pub use wait::{WaitCondition, WaitOptions};
