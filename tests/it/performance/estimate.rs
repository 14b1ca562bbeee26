use ecs_roll::commands::{self, ApplyRequest, Preview};
use ecs_roll::model::{Limit, seconds};
use ecs_roll::sim::{DurationRange, Forecast, Timings, compute_forecast};
use serde_json::json;

use crate::scenarios::harness::TestHarness;
use crate::scenarios::manifest::{Manifest, build_service, load_specs};

fn preview_apply(harness: &mut TestHarness, manifests: &[&Manifest]) -> Preview {
    harness.provision_manifest_resources(manifests);
    let apply_request = ApplyRequest { services: load_specs(manifests), ..ApplyRequest::default() };
    harness
        .simulation
        .run_process(|cx| commands::preview_apply(cx, apply_request))
        .unwrap()
        .unwrap()
}

/// Applies `manifests`, and asserts that the forecast is within 10% of the elapsed time.
#[track_caller]
fn assert_forecast_accurate(harness: &mut TestHarness, manifests: &[&Manifest]) -> Forecast {
    let forecast = compute_forecast(&preview_apply(harness, manifests));
    assert_eq!((harness.get_stats().count_writes(), &forecast.diagnostics), (0, &Vec::new()));
    harness.advance_seconds(60);
    let started_at = harness.now();
    harness.run_apply(manifests).expect_exit_code(0);
    let (forecast_duration, elapsed) = (forecast.total, harness.now() - started_at);
    assert!(
        forecast_duration.abs_diff(elapsed) <= elapsed / 10,
        "{forecast_duration:?} forecast, {elapsed:?} elapsed"
    );
    forecast
}

#[test]
fn forecasts_rolling_update_duration_under_both_schedulers() {
    let direct_service =
        build_service("web", 6).with_load_balancer().with_cloud_map().with_health_check();
    for web in [
        direct_service.with_native_scheduler(),
        build_service("web", 6).with_load_balancer().with_ec2_launch_type("bridge"),
        direct_service,
    ] {
        let mut harness = TestHarness::new();
        harness.deploy_baseline(&[&web]);
        let forecast = assert_forecast_accurate(&mut harness, &[&web.with_image("app:2")]);
        let web = &forecast.services[0];
        assert_eq!(web.waves.iter().map(|wave| wave.task_count).collect::<Vec<_>>(), [6]);
        // Completion includes 300 s of draining, which ECS starts without waiting for
        // `minReadySeconds`.
        assert!(
            web.time_to_serve
                .is_some_and(|time_to_serve| time_to_serve + seconds(260) < web.time_to_complete),
            "{web:?}"
        );
    }
}

#[test]
fn uses_start_times_observed_from_running_tasks() {
    let timings = Timings {
        fargate_start: DurationRange::from_secs(200, 205),
        ..Timings::default().without_jitter()
    };
    let (mut harness, web) = (
        TestHarness::with_seed_and_timings(1, timings),
        build_service("web", 4).with_rolling_update(2, 0),
    );
    harness.deploy_baseline(&[&web]);
    let web = &assert_forecast_accurate(&mut harness, &[&web.with_image("app:2")]).services[0];
    assert!(web.has_observed_starts);
    assert_eq!(web.waves.iter().map(|wave| wave.task_count).collect::<Vec<_>>(), [2, 2]);
}

#[test]
fn names_bottleneck_rate_and_saving_from_doubling_it() {
    let mut harness = TestHarness::new();
    harness.set_rate(Limit::FargateLaunch, 10.0, 0.1);
    let bottleneck =
        assert_forecast_accurate(&mut harness, &[&build_service("web", 60)]).bottleneck.unwrap();
    assert_eq!(bottleneck.limit, Limit::FargateLaunch);
    // 50 tasks at 0.1 per second take 500 s; with the limit doubled, 40 at 0.2 take 200 s.
    assert!(bottleneck.saved_duration.abs_diff(seconds(300)) < seconds(30), "{bottleneck:?}");
}

#[test]
fn names_quota_as_bottleneck_when_another_service_nearly_fills_it() {
    let (web, other_service) =
        (build_service("web", 8), build_service("other", 8).with_native_scheduler());
    let mut harness = TestHarness::with_seed_and_timings(1, Timings::default().without_jitter());
    harness.deploy_baseline(&[&web, &other_service]);
    let vcpus = harness.list_alive_tasks().iter().map(|task| task.cpu_units).sum::<u32>() / 1024;
    harness.set_quota(Limit::FargateVcpus, vcpus + vcpus / 4);
    let forecast = assert_forecast_accurate(&mut harness, &[&web.with_image("app:2")]);
    assert!(forecast.services[0].waves.len() > 1, "{:?}", forecast.services);
    assert_eq!(forecast.bottleneck.unwrap().limit, Limit::FargateVcpus);
}

#[test]
fn assumes_healthy_image_and_excludes_manual_pause() {
    let steps = json!([{"setWeight": 50}, {"pause": {}}]);
    let web = build_service("web", 2).with_field("strategy.canary.steps", steps);
    let mut harness = TestHarness::new();
    harness.deploy_baseline(&[&web]);
    let forecast =
        compute_forecast(&preview_apply(&mut harness, &[&web.with_image("crash-reporter:2")]));
    assert_eq!((&forecast.services[0].failure, &forecast.diagnostics), (&None, &Vec::new()));
    assert_eq!(forecast.manual_pauses, [web.get_key()]);
}

#[test]
fn skips_simulation_when_nothing_changes() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 2).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    let preview = preview_apply(&mut harness, &[&web]);
    assert!(preview.snapshot.is_none() && compute_forecast(&preview).services.is_empty());
}
