//! The intervals and timeouts of rollouts and leases, each with its reason.

use std::time::Duration;

use super::time::seconds;

/// Maximum age of an observation used to scale down a task or to mark a rollout `Succeeded`.
pub const MAX_OBSERVATION_AGE: Duration = seconds(20);
/// Poll interval for the traffic sources of an active service, well below `MAX_OBSERVATION_AGE`.
pub const ACTIVE_TARGET_POLL_INTERVAL: Duration = seconds(4);
/// Poll interval for every task of an active service, below `MAX_OBSERVATION_AGE`.
pub const ACTIVE_TASK_POLL_INTERVAL: Duration = seconds(10);
/// Minimum time between two plans. Prevents a livelock in which the planner and the workers trigger
/// each other without the clock advancing.
pub const MIN_REPLAN_INTERVAL: Duration = Duration::from_millis(1);
/// Maximum age of the plan that a call is taken from, except for launches behind a long rate limit backlog.
pub const MAX_PLAN_AGE: Duration = seconds(1);
/// Planned events that are not committed within this time are planned again.
pub const EVENT_COMMIT_TIMEOUT: Duration = seconds(4);
/// Minimum interval between claim writes that only remove obsolete entries.
pub const CLAIM_CLEANUP_INTERVAL: Duration = seconds(4);
/// Lower bound of `compute_poll_interval`.
pub const MIN_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Upper bound of `compute_poll_interval`.
pub const MAX_POLL_INTERVAL: Duration = seconds(1);

/// Returns 1/16 of the `elapsed` wait, clamped, so that polling adds little latency to a short wait.
pub fn compute_poll_interval(elapsed: Duration) -> Duration {
    (elapsed / 16).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)
}

/// Returns the debounce interval between plans. Both the cost of a plan and the rate of changes grow
/// with `task_count`, so the square root divides that growth between latency and CPU time.
pub fn compute_replan_interval(task_count: u32) -> Duration {
    Duration::from_micros(3500) * task_count.isqrt()
}

/// Returns the interval between plans when nothing changed, or the changes are not on the rollout's
/// critical path.
pub fn compute_lazy_replan_interval(task_count: u32) -> Duration {
    (compute_replan_interval(task_count) * 16).clamp(seconds(2), ACTIVE_TARGET_POLL_INTERVAL)
}

/// Task poll interval in the steady state, if the read rate limit allows it. Bounds the time to detect
/// a stopped task.
pub const IDLE_TASK_POLL_INTERVAL: Duration = seconds(2);
/// Target poll interval in the steady state. It can be longer than the task poll interval, because
/// the load balancer stops routing to an unhealthy target.
pub const IDLE_TARGET_POLL_INTERVAL: Duration = seconds(5);
/// Fraction of a read rate limit that steady-state polling may use.
pub const IDLE_READ_RATE_FRACTION: f64 = 0.3;
/// Interval of a controller's full resync, which detects untracked tasks and changed resources.
pub const RESYNC_INTERVAL: Duration = seconds(300);
/// Poll interval for container instances in the DRAINING state.
pub const CONTAINER_INSTANCE_POLL_INTERVAL: Duration = seconds(15);
/// Interval between measurements of a quota that blocks a launch.
pub const QUOTA_POLL_INTERVAL: Duration = seconds(2);
/// Half of CloudWatch's shortest alarm evaluation period, 10 s.
pub const ALARM_POLL_INTERVAL: Duration = seconds(5);

/// Time after a write during which an eventually consistent read may return the previous state.
pub const READ_CONSISTENCY_DELAY: Duration = seconds(5);
/// The longest observed duration of a Cloud Map operation, plus a margin.
pub const CLOUD_MAP_OPERATION_TIMEOUT: Duration = seconds(20);
/// Time within which ListTasks returns any task launched by a call with an unknown outcome.
pub const LAUNCH_VISIBILITY_DELAY: Duration = seconds(75);
/// The wait that AWS recommends for a new task that DescribeTasks reports as MISSING.
pub const NEW_TASK_MISSING_TIMEOUT: Duration = seconds(300);
/// Time after which a previously described task that DescribeTasks reports as MISSING is treated as
/// STOPPED.
pub const KNOWN_TASK_MISSING_TIMEOUT: Duration = seconds(30);
/// Upper bound on the difference between two clocks whose request signatures AWS accepts. An item with
/// an older timestamp is old regardless of skew.
pub const MAX_CLOCK_SKEW: Duration = seconds(20 * 60);

/// Time for which an Application Load Balancer may route to a deregistered target, regardless of the
/// deregistration delay.
pub const ALB_MIN_DRAIN_DURATION: Duration = seconds(20);
/// The equivalent of `ALB_MIN_DRAIN_DURATION` for a Network Load Balancer.
pub const NLB_MIN_DRAIN_DURATION: Duration = seconds(120);

/// Deregistration delay assumed for a target group whose attributes have not been read.
pub const DEFAULT_DEREGISTRATION_DELAY: Duration = seconds(300);
/// Time to mark a target unhealthy, assumed for a target group that has not been described.
pub const DEFAULT_UNHEALTHY_DETECTION_TIME: Duration = seconds(90);
/// DNS TTL assumed for a Cloud Map service that was deleted before it was read.
pub const DEFAULT_DNS_TTL: Duration = seconds(60);

/// Minimum health check timeout for a task of the stable revision, regardless of
/// `progressDeadlineSeconds`. A replacement task would not become healthy sooner.
pub const MIN_STABLE_HEALTH_CHECK_TIMEOUT: Duration = seconds(600);
/// Maximum time since launch for a task to count towards a revision's failure.
pub const FAILURE_WINDOW: Duration = seconds(30 * 60);
/// Initial and maximum delay before the next launch in a crash loop.
pub const CRASH_LOOP_BACKOFF_RANGE: (Duration, Duration) = (seconds(1), seconds(60));
/// Initial and maximum delay before retrying a placement that had no capacity.
pub const PLACEMENT_BACKOFF_RANGE: (Duration, Duration) = (seconds(2), seconds(300));
/// Maximum placement backoff when no other placement is available.
pub const MAX_SOLE_PLACEMENT_BACKOFF: Duration = seconds(8);
/// Lifetime of a limit inferred from a quota error. When it expires, the next launch tests the quota.
pub const INFERRED_QUOTA_TTL: Duration = seconds(15);
/// Lifetime of a usage metric value. The metric lags by 1 to 2 minutes, so it limits only the first launches.
pub const USAGE_METRIC_TTL: Duration = seconds(120);
/// Time after which a running, unregistered task counts towards the registration backlog.
pub const REGISTRATION_BACKLOG_AGE: Duration = seconds(10);
/// Time that a replacement task waits for the pinned task definition before it is launched by tag.
pub const PIN_TIMEOUT: Duration = seconds(30);
/// Delay before retrying a call that had `WriteOutcome::Rejected`.
pub const REJECTED_RETRY_DELAY: Duration = seconds(5);

/// Time without a heartbeat change after which a process's lease expires.
pub const LEASE_DURATION: Duration = seconds(15);
/// Maximum age of the timestamp of a heartbeat that has been read only once, for its process to
/// count as live.
pub const MAX_HEARTBEAT_AGE: Duration = seconds(20);
/// Time after the last lease renewal at which a process stops writing, so that its calls complete
/// before the lease expires.
pub const LEASE_WRITE_WINDOW: Duration = seconds(8);
pub const LEASE_RENEWAL_INTERVAL: Duration = seconds(2);
/// Interval at which heartbeats and change notifications are read, and service statuses are published.
pub const COORDINATION_POLL_INTERVAL: Duration = seconds(1);
/// Poll interval for the record of an unfinished rollout, in case a change notification was lost.
pub const RECORD_POLL_INTERVAL: Duration = seconds(10);
/// Time that a dependency may have no owner process before the dependent rollout fails. Long enough
/// for a pipeline to retry.
pub const DEPENDENCY_OWNER_TIMEOUT: Duration = seconds(60);
/// Time that a terminating process waits for its in-flight calls and final writes.
pub const SHUTDOWN_TIMEOUT: Duration = seconds(8);
/// Duration of continuous credential errors from AWS after which a command fails.
pub const CREDENTIAL_FAILURE_TIMEOUT: Duration = seconds(20);
/// Timeout of a read that a rollout does not require.
pub const OPTIONAL_READ_TIMEOUT: Duration = seconds(2);
/// Timeout of the optional, paginated read of the account's quotas.
pub const QUOTA_READ_TIMEOUT: Duration = seconds(3);
/// Timeout for creating the state table, which usually takes seconds but can take much longer.
pub const TABLE_CREATION_TIMEOUT: Duration = seconds(120);
/// Retry timeout for enabling point-in-time recovery, which DynamoDB initially rejects on a new table.
pub const BACKUP_RETRY_TIMEOUT: Duration = seconds(30);
/// Minimum interval between listings of a cluster that has tasks with no record.
pub const UNRECORDED_TASK_POLL_INTERVAL: Duration = seconds(15);
/// Maximum difference between the clocks of two processes, each set from AWS's `Date` header.
pub const CLOCK_TOLERANCE: Duration = seconds(3);
/// Retry interval for manifests that failed to apply, as a resource that they reference may be created later.
pub const MANIFEST_RETRY_INTERVAL: Duration = seconds(60);
/// Timeout for a one-off task to stop after its command exits. After the timeout, a sidecar
/// container is assumed to keep the task running.
pub const SIDECAR_EXIT_TIMEOUT: Duration = seconds(10);

/// Returns `initial_delay * 2^(failure_count - 1)`, capped at `max_delay`.
pub fn compute_backoff(
    (initial_delay, max_delay): (Duration, Duration),
    failure_count: u32,
) -> Duration {
    initial_delay
        .saturating_mul(2_u32.saturating_pow(failure_count.saturating_sub(1)))
        .min(max_delay)
}
