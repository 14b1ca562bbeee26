//! Runs one release and records its measurements.

use std::time::Duration;

use ecs_roll::commands::{self, ApplyRequest, WaitOptions};
use ecs_roll::model::{ApiOperation, ServiceKey, ServiceSpec, Time, seconds};
use ecs_roll::sim::{self, Account, Simulation};

/// Idle time before a release, so that the buckets are full and the previous release's tasks have
/// stopped.
const IDLE_TIME: Duration = seconds(600);

#[derive(Clone, Default)]
pub struct Run {
    pub started_at: Time,
    /// Time until every new task received traffic, according to the simulator's ground truth.
    pub time_to_serve: Duration,
    /// Time until the command, or the last waiter, returned.
    pub time_to_complete: Duration,
    pub call_count: u64,
    pub run_task_calls: u64,
    pub throttle_count: u64,
    pub deployed_count: usize,
}

impl Run {
    pub fn start_measurement(account: &mut Account) -> Time {
        account.advance_time(IDLE_TIME);
        account.reset_stats();
        account.now()
    }

    pub fn finish_measurement(
        account: &mut Account,
        started_at: Time,
        deployed_keys: &[&ServiceKey],
    ) -> Run {
        let (time_to_complete, stats) = (account.now() - started_at, account.get_stats().clone());
        // A waiter can return before the tasks serve.
        account.advance_time(seconds(60));
        let served_at =
            deployed_keys.iter().map(|key| account.get_service_stats(key).fully_served_at);
        Run {
            started_at,
            time_to_serve: served_at.map(Option::unwrap).max().unwrap_or(started_at) - started_at,
            time_to_complete,
            call_count: stats.count_calls(),
            run_task_calls: stats.count_calls_to(ApiOperation::RunTask),
            throttle_count: stats.count_throttles(),
            deployed_count: deployed_keys.len(),
        }
    }
}

pub fn build_apply_request(specs: &[ServiceSpec]) -> ApplyRequest {
    ApplyRequest { services: specs.to_vec(), ..ApplyRequest::default() }
}

/// Panics unless the release succeeds with no invariant violation or leak.
pub fn run_ecs_roll(simulation: &mut Simulation, specs: &[ServiceSpec]) -> Run {
    let started_at = Run::start_measurement(&mut simulation.account);
    simulation.stream_events(|_, _, _| {});
    let report = simulation.run_process(|cx| {
        commands::apply_manifests(cx, build_apply_request(specs), WaitOptions::default())
    });
    let report = report.unwrap().unwrap();
    assert_eq!(report.get_exit_code(), 0, "{report:?}");
    let keys: Vec<&ServiceKey> = specs.iter().map(|spec| &spec.key).collect();
    let run = Run::finish_measurement(&mut simulation.account, started_at, &keys);
    assert_eq!(simulation.account.format_violations_and_leaks(), "");
    run
}

/// Returns `plan`'s estimate of the release's duration.
pub fn estimate_duration(simulation: &mut Simulation, specs: &[ServiceSpec]) -> Duration {
    Run::start_measurement(&mut simulation.account);
    let preview = simulation
        .run_process(|cx| commands::preview_apply(cx, build_apply_request(specs)))
        .unwrap();
    sim::estimate_duration(&preview.unwrap())
}
