//! Measures each command on a small account and on a large account.

use std::time::Duration;

use ecs_roll::commands::{
    self, ApplyRequest, LogQuery, RolloutCommand, ServiceSelection, WaitOptions,
};
use ecs_roll::executor::Context;
use ecs_roll::model::{ServiceSpec, seconds};
use ecs_roll::runtime::Metrics;
use ecs_roll::sim::{self, Account, Simulation};
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;

use crate::common::Table;
use crate::common::meter::{get_process_cpu_time, get_thread_cpu_time};
use crate::common::services::{self, CLUSTER, Compute, Service};
use crate::load::Measurement;

const FIRST_SERVICE: &str = "service0000";

/// An account with services in steady state.
struct Fixture {
    account: Account,
    services: Vec<Service>,
}

#[derive(Default)]
struct Cost {
    call_count: u64,
    elapsed: Duration,
    cpu_time: Duration,
}

pub fn print_table() {
    let build_fixtures = |is_native| {
        [(5, 4), (200, 50)]
            .map(|(service_count, task_count)| Fixture::new(service_count, task_count, is_native))
    };
    let (direct_fixtures, native_fixtures) = (build_fixtures(false), build_fixtures(true));
    let columns = [
        "Command",
        "Small account: API calls",
        "Duration, s",
        "CPU time, ms",
        "Large account: API calls",
        "Duration, s",
        "CPU time, ms",
    ];
    let mut table =
        Table::new("Commands, with 5 services × 4 tasks and 200 services × 50 tasks", &columns);
    let mut print_row =
        |name: &str, fixtures: &[Fixture; 2], measure_fixture: fn(&Fixture) -> Cost| {
            let cells = fixtures.iter().map(measure_fixture).flat_map(
                |Cost { call_count, elapsed, cpu_time }| {
                    [
                        call_count.to_string(),
                        format!("{:.1}", elapsed.as_secs_f64()),
                        format!("{:.1}", cpu_time.as_secs_f64() * 1e3),
                    ]
                },
            );
            table.print_row(&[name.to_owned()].into_iter().chain(cells).collect::<Vec<_>>());
        };
    print_row("`apply`, unchanged, `direct`", &direct_fixtures, Fixture::measure_unchanged_apply);
    print_row("`apply`, unchanged, `native`", &native_fixtures, Fixture::measure_unchanged_apply);
    print_row("`plan`, unchanged", &direct_fixtures, |fixture| fixture.measure_plan(0));
    print_row("`plan`, one new image", &direct_fixtures, |fixture| fixture.measure_plan(1));
    print_row("`plan`, all new images", &direct_fixtures, |fixture| {
        fixture.measure_plan(usize::MAX)
    });
    print_row("`status`", &direct_fixtures, |fixture| {
        fixture
            .measure_command(async |cx| {
                commands::get_statuses(&cx, &ServiceSelection::default()).await.unwrap()
            })
            .1
    });
    print_row("`status NAME`", &direct_fixtures, |fixture| {
        fixture
            .measure_command(async |cx| {
                commands::get_statuses(&cx, &select_first_service()).await.unwrap()
            })
            .1
    });
    print_row("`import`", &native_fixtures, |fixture| {
        fixture
            .measure_command(async |cx| {
                commands::import_services(&cx, &CLUSTER.into()).await.unwrap()
            })
            .1
    });
    print_row("`limits PATH`", &direct_fixtures, |fixture| {
        let specs = fixture.load_specs(0);
        fixture
            .measure_command(async move |cx| {
                commands::report_limits(&cx, &[], &specs).await.unwrap()
            })
            .1
    });
    print_row("`history`", &direct_fixtures, |fixture| {
        fixture
            .measure_command(async |cx| {
                commands::find_service(&cx, FIRST_SERVICE, &[]).await.unwrap()
            })
            .1
    });
    print_row("`logs`", &direct_fixtures, |fixture| {
        let stream_logs = async |cx: Context| {
            let record = commands::find_service(&cx, FIRST_SERVICE, &[]).await.unwrap();
            let query = LogQuery { since: Some(seconds(3600)), ..LogQuery::default() };
            commands::stream_logs(&cx, &record, &query).await.unwrap();
        };
        fixture.measure_command(stream_logs).1
    });
    print_row("`delete NAME`, with 300 s of draining", &direct_fixtures, |fixture| {
        let (report, cost) = fixture.measure_command(async |cx| {
            commands::run_rollout_command(
                cx,
                select_first_service(),
                RolloutCommand::Delete,
                WaitOptions::default(),
            )
            .await
        });
        assert_eq!(report.unwrap().get_exit_code(), 0);
        cost
    });
    print_row("`/metrics`", &direct_fixtures, Fixture::measure_metrics_scrape);
}

fn select_first_service() -> ServiceSelection {
    ServiceSelection { names: vec![FIRST_SERVICE.into()], clusters: Vec::new() }
}

impl Fixture {
    fn new(service_count: u32, task_count: u32, is_native: bool) -> Fixture {
        let mut services =
            services::build_uniform_services(service_count, task_count, Compute::Fargate);
        services.iter_mut().for_each(|service| service.is_native = is_native);
        let mut simulation = services::create_simulation(&services, 1);
        crate::load::measure_apply(&mut simulation, &services, "v1", Measurement::Cpu);
        simulation.run_for(seconds(600));
        Fixture { account: simulation.account, services }
    }

    /// Returns the specs, with a new image for the first `changed_count` services.
    fn load_specs(&self, changed_count: usize) -> Vec<ServiceSpec> {
        let (changed_services, unchanged_services) =
            self.services.split_at(changed_count.min(self.services.len()));
        let services_by_tag = [(changed_services, "v2"), (unchanged_services, "v1")]
            .into_iter()
            .filter(|(tagged_services, _)| !tagged_services.is_empty());
        services_by_tag
            .flat_map(|(tagged_services, tag)| {
                services::load_manifests(tagged_services, tag).services
            })
            .collect()
    }

    fn measure_command<T: 'static>(
        &self,
        command: impl AsyncFnOnce(Context) -> T + 'static,
    ) -> (T, Cost) {
        let mut simulation = Simulation::new(self.account.clone());
        simulation.account.reset_stats();
        simulation.measure_process_time(get_thread_cpu_time);
        let output = simulation.run_process(async move |cx| command(cx).await).unwrap();
        let (call_count, elapsed) =
            (simulation.account.get_stats().count_calls(), simulation.now() - self.account.now());
        (output, Cost { call_count, elapsed, cpu_time: simulation.get_process_time() })
    }

    fn measure_unchanged_apply(&self) -> Cost {
        let apply_request =
            ApplyRequest { services: self.load_specs(0), ..ApplyRequest::default() };
        let (report, cost) = self.measure_command(async |cx| {
            commands::apply_manifests(cx, apply_request, WaitOptions::default()).await
        });
        assert!(
            report
                .unwrap()
                .services
                .iter()
                .all(|service| service.outcome == commands::ServiceOutcome::Unchanged)
        );
        cost
    }

    fn measure_plan(&self, changed_count: usize) -> Cost {
        let apply_request =
            ApplyRequest { services: self.load_specs(changed_count), ..ApplyRequest::default() };
        let (preview, cost) = self
            .measure_command(async |cx| commands::preview_apply(cx, apply_request).await.unwrap());
        let started_at = get_process_cpu_time();
        assert_eq!(
            sim::compute_forecast(&preview).services.len(),
            changed_count.min(self.services.len())
        );
        Cost { cpu_time: cost.cpu_time + (get_process_cpu_time() - started_at), ..cost }
    }

    /// Measures encoding the metrics of a controller that has claimed every service.
    fn measure_metrics_scrape(&self) -> Cost {
        let mut registry = Registry::default();
        let mut metrics = Metrics::new(&mut registry);
        let mut simulation = Simulation::new(self.account.clone());
        simulation.stream_events(move |_, now, event| metrics.handle_events(now, &[event]));
        let (_manifest_sender, manifest_receiver) = futures::channel::mpsc::unbounded();
        simulation.start_process(|cx| {
            commands::run_controller(cx, vec![CLUSTER.into()], manifest_receiver)
        });
        simulation.run_for(seconds(300));
        let (started_at, mut metrics_text) = (get_thread_cpu_time(), String::new());
        encode(&mut metrics_text, &registry).unwrap();
        let cpu_time = get_thread_cpu_time() - started_at;
        assert!(metrics_text.contains(FIRST_SERVICE));
        Cost { cpu_time, ..Cost::default() }
    }
}
