//! Prometheus metrics, aggregated from a controller's events.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::model::RolloutOutcome;
use crate::model::{Event, Phase, ServiceKey, ServiceStatus, Time};

/// The interval at which ongoing waits are added to `waiting_seconds`.
const WAIT_ACCRUAL_INTERVAL: Duration = Duration::from_secs(1);

type Labels = Vec<(&'static str, String)>;
type Labeled<M> = Family<Labels, M>;
type SecondsCounter = Counter<f64, AtomicU64>;

pub struct Metrics {
    tasks: Labeled<Gauge>,
    replicas: Labeled<Gauge>,
    leader: Labeled<Gauge>,
    unrecorded_tasks: Labeled<Gauge>,
    tasks_launched: Labeled<Counter>,
    rollouts: Labeled<Counter>,
    rollout_durations: Family<Labels, Histogram, fn() -> Histogram>,
    waiting_seconds: Labeled<SecondsCounter>,
    aws_calls: Labeled<Counter>,
    backoff_seconds: Labeled<SecondsCounter>,
    services: BTreeMap<ServiceKey, TrackedService>,
    accrued_at: Time,
}

/// A service's latest status, and the time up to which its wait is counted in `waiting_seconds`.
struct TrackedService {
    status: ServiceStatus,
    accrued_until: Time,
}

impl TrackedService {
    fn accrue_wait_time(&mut self, waiting_seconds: &Labeled<SecondsCounter>, now: Time) {
        if let Some(wait_reason) = &self.status.wait_reason {
            let cluster_labels = build_cluster_labels(&self.status.key.cluster);
            let labels = add_label(cluster_labels, "reason", wait_reason.get_label());
            waiting_seconds.get_or_create(&labels).inc_by((now - self.accrued_until).as_secs_f64());
        }
        self.accrued_until = now;
    }
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Metrics {
        let registry = registry.sub_registry_with_prefix("ecs_roll");
        let create_histogram: fn() -> Histogram =
            || Histogram::new(exponential_buckets(15.0, 2.0, 10));
        let rollout_durations = Family::new_with_constructor(create_histogram);
        registry.register(
            "rollout_duration_seconds",
            "Duration of finished rollouts, by result",
            rollout_durations.clone(),
        );
        Metrics {
            tasks: register_metric(registry, "tasks", "Number of tasks, by state"),
            replicas: register_metric(registry, "replicas", "Desired number of tasks"),
            leader: register_metric(
                registry,
                "leader",
                "1 if this controller is the leader of the cluster, otherwise 0",
            ),
            unrecorded_tasks: register_metric(
                registry,
                "unrecorded_tasks",
                "Number of running tasks that the state table has no record of",
            ),
            tasks_launched: register_metric(
                registry,
                "tasks_launched",
                "Tasks launched by RunTask",
            ),
            rollouts: register_metric(registry, "rollouts", "Finished rollouts, by result"),
            rollout_durations,
            waiting_seconds: register_metric(
                registry,
                "waiting_seconds",
                "Time that services spent waiting, by wait reason",
            ),
            aws_calls: register_metric(
                registry,
                "aws_calls",
                "AWS calls, including throttled calls, by API and result",
            ),
            backoff_seconds: register_metric(
                registry,
                "aws_backoff_seconds",
                "Time during which calls were delayed by backoff, by API",
            ),
            services: BTreeMap::new(),
            accrued_at: Time::EPOCH,
        }
    }

    pub fn handle_events(&mut self, now: Time, events: &[Event]) {
        for event in events {
            self.handle_event(now, event);
        }
        if now - self.accrued_at >= WAIT_ACCRUAL_INTERVAL {
            self.accrued_at = now;
            for service in self.services.values_mut() {
                service.accrue_wait_time(&self.waiting_seconds, now);
            }
        }
    }

    fn handle_event(&mut self, now: Time, event: &Event) {
        match event {
            Event::StatusChanged(status) if status.phase == Phase::Deleted => {
                self.remove_service(&status.key);
            }
            Event::StatusChanged(status) => self.update_service(now, status),
            Event::TasksLaunched { service, task_count } => {
                let labels = build_cluster_labels(&service.cluster);
                self.tasks_launched.get_or_create(&labels).inc_by((*task_count).into());
            }
            Event::RolloutFinished { service, outcome, elapsed, .. } => {
                let result = match outcome {
                    RolloutOutcome::Succeeded => "succeeded",
                    RolloutOutcome::Failed { .. } => "failed",
                    RolloutOutcome::RolledBack { .. } => "rolledBack",
                    RolloutOutcome::Superseded { .. } => "superseded",
                };
                let labels = add_label(build_cluster_labels(&service.cluster), "result", result);
                self.rollouts.get_or_create(&labels).inc();
                self.rollout_durations.get_or_create(&labels).observe(elapsed.as_secs_f64());
                let last_phase = self.services.get(service).map(|service| service.status.phase);
                if *outcome == RolloutOutcome::Succeeded && last_phase == Some(Phase::Deleting) {
                    self.remove_service(service);
                }
            }
            Event::UnrecordedTasks { service, task_count: 0 } => {
                self.unrecorded_tasks.remove(&build_service_labels(service));
            }
            Event::UnrecordedTasks { service, task_count } => {
                let labels = build_service_labels(service);
                self.unrecorded_tasks.get_or_create(&labels).set((*task_count).into());
            }
            Event::ClockStepped => self.accrued_at = now,
            Event::CallCompleted { api, result, .. } => {
                let labels = add_label(vec![("api", api.to_string())], "result", result.into());
                self.aws_calls.get_or_create(&labels).inc();
            }
            Event::BackoffStarted { api, delay } => {
                let labels = vec![("api", api.to_string())];
                self.backoff_seconds.get_or_create(&labels).inc_by(delay.as_secs_f64());
            }
            Event::LeadershipChanged { cluster, is_leader } => {
                self.leader.get_or_create(&build_cluster_labels(cluster)).set((*is_leader).into());
                // The new leader exports these services, so a sum would count stale series twice.
                let released_keys =
                    self.services.keys().filter(|key| !is_leader && key.cluster == *cluster);
                for key in released_keys.cloned().collect::<Vec<_>>() {
                    self.remove_service(&key);
                }
            }
            _ => {}
        }
    }

    fn update_service(&mut self, now: Time, status: &ServiceStatus) {
        let service = TrackedService { status: status.clone(), accrued_until: now };
        if let Some(mut previous_service) = self.services.insert(status.key.clone(), service) {
            previous_service.accrue_wait_time(&self.waiting_seconds, now);
        }
        self.replicas.get_or_create(&build_service_labels(&status.key)).set(status.replicas.into());
        for (labels, task_count) in list_task_counts_by_state(status) {
            self.tasks.get_or_create(&labels).set(task_count.into());
        }
    }

    fn remove_service(&mut self, key: &ServiceKey) {
        if let Some(TrackedService { status, .. }) = self.services.remove(key) {
            self.replicas.remove(&build_service_labels(key));
            for (labels, _) in list_task_counts_by_state(&status) {
                self.tasks.remove(&labels);
            }
        }
    }
}

fn register_metric<M: Metric + Clone + Default>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn list_task_counts_by_state(status: &ServiceStatus) -> [(Labels, u32); 5] {
    let tasks = status.tasks;
    let task_counts_by_state = [
        ("ready", tasks.ready_count),
        ("starting", tasks.starting_count),
        ("unhealthy", tasks.unhealthy_count),
        ("old", tasks.old_count),
        ("draining", tasks.draining_count),
    ];
    task_counts_by_state.map(|(state, task_count)| {
        (add_label(build_service_labels(&status.key), "state", state), task_count)
    })
}

fn build_cluster_labels(cluster: &str) -> Labels {
    add_label(Vec::new(), "cluster", cluster)
}

fn build_service_labels(key: &ServiceKey) -> Labels {
    add_label(build_cluster_labels(&key.cluster), "service", &key.name)
}

fn add_label(mut labels: Labels, name: &'static str, value: &str) -> Labels {
    labels.push((name, value.to_owned()));
    labels
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Scheduler, TaskCounts, WaitReason, seconds};

    fn build_event(phase: Phase, wait_reason: Option<WaitReason>) -> Event {
        Event::StatusChanged(ServiceStatus {
            key: ServiceKey::new("prod", "web"),
            scheduler: Scheduler::Direct,
            generation: 1,
            revision: 1,
            phase,
            replicas: 3,
            tasks: TaskCounts { ready_count: 2, ..TaskCounts::default() },
            wait_reason,
        })
    }

    fn scrape_metrics(events_by_second: &[(u32, &[Event])]) -> String {
        let mut registry = Registry::default();
        let mut metrics = Metrics::new(&mut registry);
        for (second, events) in events_by_second {
            metrics.handle_events(Time::EPOCH + seconds(*second), events);
        }
        let mut exposition = String::new();
        prometheus_client::encoding::text::encode(&mut exposition, &registry).unwrap();
        exposition
    }

    #[test]
    fn accrues_wait_time_before_wait_ends() {
        let paused_event = build_event(Phase::Paused, Some(WaitReason::Paused));
        let exposition = scrape_metrics(&[(10, &[paused_event]), (40, &[])]);
        assert!(
            exposition
                .contains(r#"ecs_roll_waiting_seconds_total{cluster="prod",reason="paused"} 30.0"#)
        );
        assert!(
            exposition.contains(r#"ecs_roll_tasks{cluster="prod",service="web",state="ready"} 2"#)
        );
    }

    #[test]
    fn removes_service_series_after_deletion_or_leadership_loss() {
        let leadership_loss = Event::LeadershipChanged { cluster: "prod".into(), is_leader: false };
        for last_event in [build_event(Phase::Deleted, None), leadership_loss] {
            let exposition =
                scrape_metrics(&[(0, &[build_event(Phase::Stable, None)]), (1, &[last_event])]);
            assert!(!exposition.contains("web"), "{exposition}");
        }
    }
}
