//! The label, colour category and tuning hint of each wait reason in the HTML report.

use crate::model::{Limit, WaitReason};

/// A group of wait reasons that share a colour.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum WaitCategory {
    Limits,
    Startup,
    Verification,
    Shutdown,
    Prerequisites,
    Failures,
}

impl WaitCategory {
    pub fn get_css_class(self) -> &'static str {
        self.into()
    }

    pub fn get_label(self) -> &'static str {
        match self {
            Self::Limits => "AWS limits",
            Self::Startup => "Task startup",
            Self::Verification => "Verification and pauses",
            Self::Shutdown => "Task shutdown",
            Self::Prerequisites => "Prerequisites",
            Self::Failures => "Failures",
        }
    }
}

pub struct WaitDescription {
    pub category: WaitCategory,
    pub label: String,
    /// The setting or limit that determines the duration of the wait. May be empty.
    pub tuning_hint: String,
}

pub fn describe_wait(wait_reason: &WaitReason) -> WaitDescription {
    use WaitCategory::*;
    let (category, label, tuning_hint) = match wait_reason {
        WaitReason::RateLimit { limit, .. } => return describe_limit_wait(*limit, "rate limit"),
        WaitReason::Quota { limit, .. } => return describe_limit_wait(*limit, "quota"),
        WaitReason::Backoff { .. } => (
            Limits,
            "backing off",
            "Calls that AWS throttled or failed; see `ecs-roll limits --throttled`",
        ),
        WaitReason::Capacity { .. } => (
            Limits,
            "waiting for capacity",
            "The number of Availability Zones and container instances; `spotFallback`",
        ),
        WaitReason::CrashLoop { .. } => {
            (Failures, "crash loop backoff", "The cause of the task failures")
        }
        WaitReason::StateTable => {
            (Failures, "waiting for the state table", "Connectivity to DynamoDB")
        }
        WaitReason::UnrecordedTasks { .. } => {
            (Failures, "identifying unrecorded tasks", "The state table was restored or deleted")
        }
        WaitReason::Inventory => (Prerequisites, "listing tasks and registrations", ""),
        WaitReason::Owner { .. } | WaitReason::NoOwner => {
            (Prerequisites, "waiting for an owner process", "")
        }
        WaitReason::Dependency { .. } => (Prerequisites, "waiting for a dependency", "`dependsOn`"),
        WaitReason::PreDeploy { .. } => {
            (Prerequisites, "running preDeploy", "The startup and run time of the `preDeploy` task")
        }
        WaitReason::Launches { .. } => (Startup, "launching tasks", ""),
        WaitReason::Starting { .. } => {
            (Startup, "starting tasks", "The image size; a larger `maxSurge` requires fewer waves")
        }
        WaitReason::HealthChecks { .. } => (
            Startup,
            "waiting for health checks",
            "The health check interval and healthy threshold",
        ),
        WaitReason::Registration { .. } => (Startup, "registering tasks", ""),
        WaitReason::Scheduler { .. } => (
            Startup,
            "waiting for the ECS scheduler",
            "The rate at which ECS replaces the tasks of a `native` service",
        ),
        WaitReason::MinReady { .. } => {
            (Verification, "waiting for minReadySeconds", "`minReadySeconds`")
        }
        WaitReason::Canary { .. } => {
            (Verification, "paused at a canary step", "The pauses in `strategy.canary.steps`")
        }
        WaitReason::Paused => (Verification, "paused", "`ecs-roll resume`"),
        WaitReason::Bake { .. } => {
            (Verification, "monitoring alarms", "`bakeSeconds`; `--wait serving` exits before it")
        }
        WaitReason::Draining { .. } => (
            Shutdown,
            "draining old tasks",
            "The deregistration delay, the DNS TTL and `minDrainSeconds`; \
             `--wait serving` exits before it",
        ),
        WaitReason::Stopping { .. } => {
            (Shutdown, "stopping old tasks", "The time that containers take to exit after SIGTERM")
        }
    };
    WaitDescription { category, label: label.to_owned(), tuning_hint: tuning_hint.to_owned() }
}

fn describe_limit_wait(limit: Limit, limit_kind: &str) -> WaitDescription {
    WaitDescription {
        category: WaitCategory::Limits,
        label: format!("waiting for the {limit} {limit_kind}"),
        tuning_hint: format!(
            "{}; run `ecs-roll limits --name {limit}` to see whether it is adjustable",
            limit.get_spec().description
        ),
    }
}
