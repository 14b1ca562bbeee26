//! The duration ranges of AWS's operations, and the random number generator that samples them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A range of durations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DurationRange {
    #[serde(rename = "low")]
    pub min: Duration,
    #[serde(rename = "high")]
    pub max: Duration,
    /// 1% of samples fall between `max` and this value.
    #[serde(rename = "tail")]
    pub tail_max: Duration,
}

impl DurationRange {
    pub const ZERO: DurationRange = DurationRange::from_duration(Duration::ZERO);

    pub const fn from_duration(duration: Duration) -> DurationRange {
        DurationRange { min: duration, max: duration, tail_max: duration }
    }

    pub const fn from_millis(min: u64, max: u64) -> DurationRange {
        let max = Duration::from_millis(max);
        DurationRange { min: Duration::from_millis(min), max, tail_max: max }
    }

    pub const fn from_secs(min: u64, max: u64) -> DurationRange {
        DurationRange::from_millis(min * 1000, max * 1000)
    }

    pub const fn with_tail_secs(self, seconds: u64) -> DurationRange {
        DurationRange { tail_max: Duration::from_secs(seconds), ..self }
    }

    pub fn get_midpoint(self) -> Duration {
        (self.min + self.max) / 2
    }
}

macro_rules! timings {
    ($($(#[$doc:meta])* $name:ident: $realistic:expr, $quick:expr;)*) => {
        /// The durations of AWS's operations. The defaults are based on the measurements that AWS
        /// and its users have published.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub struct Timings { $($(#[$doc])* pub $name: DurationRange,)* }

        impl Default for Timings {
            fn default() -> Timings {
                Timings { $($name: $realistic,)* }
            }
        }

        impl Timings {
            /// Returns durations of about one or two seconds, so that a test makes few calls.
            pub fn quick() -> Timings {
                Timings { $($name: $quick,)* }
            }

            /// Replaces every range with its midpoint.
            pub fn without_jitter(self) -> Timings {
                Timings { $($name: DurationRange::from_duration(self.$name.get_midpoint()),)* }
            }
        }
    };
}

timings! {
    /// One-way network latency of a request or a response.
    latency: DurationRange::from_millis(10, 40), DurationRange::from_millis(10, 40);
    /// Processing time of a successful RunTask call.
    run_task: DurationRange::from_millis(200, 600), DurationRange::from_millis(20, 60);
    /// The client's timeout for a lost request or response.
    timeout: DurationRange::from_secs(10, 10), DurationRange::from_secs(10, 10);
    /// Extra delay of a `LateRequest` or a `LateReply`.
    #[serde(rename = "lateness")]
    injected_delay: DurationRange::from_secs(1, 9), DurationRange::from_secs(1, 9);
    /// Time for which reads report a new task as MISSING.
    #[serde(rename = "invisible")]
    visibility_delay: DurationRange::from_millis(0, 1000).with_tail_secs(5), DurationRange::from_millis(0, 300);
    /// Age of the state that a stale read returns.
    staleness: DurationRange::from_secs(1, 5), DurationRange::from_secs(1, 5);
    /// Duration of PROVISIONING on Fargate.
    fargate_provision: DurationRange::from_secs(10, 14).with_tail_secs(45), DurationRange::from_millis(800, 1200);
    /// Duration of the image pull and the container start on Fargate.
    fargate_start: DurationRange::from_secs(6, 26), DurationRange::from_millis(800, 1200);
    /// Duration of PROVISIONING for an awsvpc task on a container instance.
    interface_attach: DurationRange::from_secs(11, 13), DurationRange::from_millis(800, 1200);
    /// Duration of the container start on a container instance that has the image.
    #[serde(rename = "host_start")]
    instance_start: DurationRange::from_millis(1500, 2500), DurationRange::from_millis(800, 1200);
    /// Time from the stop signal to the containers' exit.
    shutdown: DurationRange::from_secs(1, 3), DurationRange::from_millis(200, 500);
    /// Time from the containers' exit to STOPPED, on Fargate.
    fargate_deprovision: DurationRange::from_secs(22, 28), DurationRange::from_millis(800, 1200);
    /// Time from the containers' exit to STOPPED, for an awsvpc task on a container instance.
    interface_detach: DurationRange::from_secs(12, 14), DurationRange::from_millis(800, 1200);
    /// Run time of an image whose name contains `crash`.
    crash: DurationRange::from_secs(3, 8), DurationRange::from_millis(300, 800);
    /// Run time of a one-off task.
    one_off: DurationRange::from_secs(5, 15), DurationRange::from_secs(1, 2);
    /// Time from the first waiting task until managed scaling has added container instances.
    scale_out: DurationRange::from_secs(120, 150), DurationRange::from_secs(4, 6);
    /// Time from RegisterTargets to an Application Load Balancer's first health check.
    alb_registration: DurationRange::from_secs(3, 10), DurationRange::from_millis(800, 1200);
    /// Time from RegisterTargets to a Network Load Balancer's first health check.
    nlb_registration: DurationRange::from_secs(120, 180), DurationRange::from_secs(2, 3);
    /// Time for which an Application Load Balancer still sends traffic after DeregisterTargets.
    alb_lag: DurationRange::from_secs(8, 12), DurationRange::from_secs(8, 12);
    /// Time for which a Network Load Balancer still sends traffic after DeregisterTargets.
    nlb_lag: DurationRange::from_secs(100, 120), DurationRange::from_secs(100, 120);
    /// Duration of a Cloud Map operation.
    operation: DurationRange::from_secs(2, 8).with_tail_secs(12), DurationRange::from_millis(500, 1500);
    /// Time from CreateTable to ACTIVE.
    table_creation: DurationRange::from_secs(3, 8), DurationRange::from_millis(500, 1500);
    /// Delay before the ECS scheduler reacts to a change.
    scheduler_reaction: DurationRange::from_secs(1, 5), DurationRange::from_millis(500, 1000);
    /// Health check interval of a generated target group.
    check_interval: DurationRange::from_secs(30, 30), DurationRange::from_secs(5, 5);
    /// Deregistration delay of a generated target group.
    deregistration_delay: DurationRange::from_secs(300, 300), DurationRange::from_secs(5, 5);
    /// DNS TTL of a generated Cloud Map service.
    dns_ttl: DurationRange::from_secs(60, 60), DurationRange::from_secs(5, 5);
}

/// A seeded random number generator whose state can be serialized.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub struct SeededRng(fastrand::Rng);

impl From<u64> for SeededRng {
    fn from(seed: u64) -> SeededRng {
        SeededRng(fastrand::Rng::with_seed(seed))
    }
}

impl From<SeededRng> for u64 {
    fn from(rng: SeededRng) -> u64 {
        rng.0.get_seed()
    }
}

impl SeededRng {
    pub fn sample_duration(&mut self, range: DurationRange) -> Duration {
        let is_tail = range.tail_max > range.max && self.sample_bool(0.01);
        let (min_duration, max_duration) =
            if is_tail { (range.max, range.tail_max) } else { (range.min, range.max) };
        min_duration + max_duration.saturating_sub(min_duration).mul_f64(self.0.f64())
    }

    pub fn sample_bool(&mut self, probability: f64) -> bool {
        self.0.f64() < probability
    }

    /// Returns an index below `index_count`, or 0 if `index_count` is 0.
    pub fn sample_index(&mut self, index_count: usize) -> usize {
        self.0.u64(..index_count.max(1) as u64) as usize
    }

    pub fn next_u64(&mut self) -> u64 {
        self.0.u64(..)
    }
}
