//! A controller keeps services converged through Spot interruptions and a release each day.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ecs_roll::commands;
use ecs_roll::manifest::Manifests;
use ecs_roll::model::{ApiOperation, Limit, LimitValue, Reply, TaskId, seconds};
use ecs_roll::sim::Simulation;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use strum::IntoEnumIterator;

use super::services::{self, CLUSTER, Service};

/// A round starts with interruptions. Its second half is in steady state.
const ROUND_DURATION: Duration = seconds(1200);
/// An interruption that is not detected within this time is reported with this delay.
const DETECTION_TIMEOUT: Duration = seconds(60);
/// The number of rounds at the start of a day within which its release must finish.
const RELEASE_ROUNDS: u32 = 2;

pub struct SoakRun {
    pub simulation: Simulation,
    services: Vec<Service>,
    manifest_sender: UnboundedSender<Manifests>,
    day_count: u32,
}

#[derive(Debug, Default)]
pub struct DayStats {
    pub interruption_count: usize,
    /// The maximum time from an interruption until the controller read the stopped task.
    pub max_detection_delay: Duration,
    /// The highest steady-state utilization of a read bucket's refill rate, and that bucket's
    /// limit.
    pub max_read_utilization: Option<(f64, Limit)>,
    /// Writes to ECS, load balancers and Cloud Map in steady state.
    pub idle_writes: u64,
    pub throttle_count: u64,
    pub table_items: usize,
    pub table_bytes: usize,
}

impl SoakRun {
    pub fn new(services: Vec<Service>, seed: u64) -> SoakRun {
        let (mut simulation, (manifest_sender, manifest_receiver)) =
            (services::create_simulation(&services, seed), unbounded());
        simulation.stream_events(|_, _, _| {});
        simulation.start_process(|cx| {
            commands::run_controller(cx, vec![CLUSTER.into()], manifest_receiver)
        });
        SoakRun { simulation, services, manifest_sender, day_count: 0 }
    }

    /// Releases every service, and interrupts `interruption_fraction` of the Spot tasks in each of
    /// `round_count` rounds. An hour has three rounds. Panics if a service has not converged at the
    /// end of a steady-state round.
    pub fn run_day(&mut self, round_count: u32, interruption_fraction: f64) -> DayStats {
        self.day_count += 1;
        let tag = format!("v{}", self.day_count);
        let release = services::load_manifests(&self.services, &tag);
        self.manifest_sender.unbounded_send(release.clone()).unwrap();
        // Makes the first interruptions occur during the release.
        self.simulation.run_for(seconds(120));
        let mut day_stats = DayStats::default();
        for round in 0..round_count {
            let started_at = self.simulation.now();
            self.interrupt_tasks(interruption_fraction, &mut day_stats);
            self.simulation.run_for((started_at + ROUND_DURATION / 2) - self.simulation.now());
            day_stats.throttle_count += self.simulation.account.get_stats().count_throttles();
            self.simulation.account.reset_stats();
            self.simulation.run_for(ROUND_DURATION / 2);
            if round >= RELEASE_ROUNDS {
                self.record_steady_state(&mut day_stats);
                self.assert_converged(&release, &tag);
            }
        }
        assert_eq!(self.simulation.account.format_violations_and_leaks(), "");
        day_stats.table_items = self.simulation.account.iter_items().count();
        day_stats.table_bytes =
            self.simulation.account.iter_items().map(|item| item.body.len()).sum();
        day_stats
    }

    fn interrupt_tasks(&mut self, fraction: f64, day_stats: &mut DayStats) {
        let simulation = &mut self.simulation;
        let mut undetected_tasks: BTreeSet<TaskId> =
            simulation.account.interrupt_spot_tasks(fraction).into_iter().collect();
        day_stats.interruption_count += undetected_tasks.len();
        let started_at = simulation.now();
        while !undetected_tasks.is_empty() && simulation.now() - started_at < DETECTION_TIMEOUT {
            simulation.record_calls();
            simulation.run_for(Duration::from_millis(500));
            for recorded_call in simulation.take_recorded_calls() {
                if let Ok(Reply::DescribeTasks(tasks)) = recorded_call.response {
                    for task in tasks.iter().filter(|task| task.stop.is_some()) {
                        undetected_tasks.remove(&task.id);
                    }
                }
            }
        }
        day_stats.max_detection_delay =
            day_stats.max_detection_delay.max(simulation.now() - started_at);
    }

    fn record_steady_state(&self, day_stats: &mut DayStats) {
        let (account, stats) = (&self.simulation.account, self.simulation.account.get_stats());
        day_stats.idle_writes += stats.count_writes();
        for limit in Limit::iter() {
            if let LimitValue::Rate(rate_limit) = account.get_limit(limit) {
                let call_count: u64 = ApiOperation::iter()
                    .filter(|operation| operation.get_spec().rate_limits.contains(&limit))
                    .map(|operation| stats.count_calls_to(operation))
                    .sum();
                let utilization = Some((
                    call_count as f64 / (rate_limit.rate * (ROUND_DURATION / 2).as_secs_f64()),
                    limit,
                ));
                if utilization > day_stats.max_read_utilization {
                    day_stats.max_read_utilization = utilization;
                }
            }
        }
    }

    fn assert_converged(&self, release: &Manifests, tag: &str) {
        for spec in &release.services {
            let (stats, replicas) =
                (self.simulation.account.get_service_stats(&spec.key), spec.replicas.unwrap());
            let expected_images =
                BTreeMap::from([(format!("example.com/{}:{tag}", spec.key.name), replicas)]);
            let state =
                &self.simulation.account.get_record(&spec.key).unwrap().current_rollout.state;
            assert_eq!(
                (stats.alive_count, stats.serving_by_image),
                (replicas, expected_images),
                "{state:?}"
            );
        }
    }
}
