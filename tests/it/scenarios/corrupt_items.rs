//! An item of the state table that cannot be decoded affects only its own service.

use ecs_roll::commands::{self, ServiceSelection};
use ecs_roll::model::api::{Item, ItemKey, VersionToken};
use ecs_roll::model::{Event, Phase};

use super::harness::TestHarness;
use super::manifest::{CLUSTER, build_numbered_services, build_service, to_refs};

/// Builds three undecodable items: one with only its key, one with invalid JSON, and one of a later
/// format.
pub fn build_corrupt_items(id: &str) -> [Item; 3] {
    let key = ItemKey { cluster: CLUSTER.into(), id: id.to_owned() };
    [(VersionToken::MISSING, 0, ""), (VersionToken(7), 1, "{\"key\":"), (VersionToken(7), 99, "{}")]
        .map(|(version, format, body)| Item {
            key: key.clone(),
            version,
            format,
            body: body.to_owned(),
        })
}

#[test]
fn heals_lists_syncs_and_applies_despite_any_corrupt_item() {
    let ids = [
        "bulletin#x",
        "bulletin#leader",
        "bulletin#changed#web",
        "bulletin#process#controller-0",
        "service#other",
        "claim#other",
    ];
    for item in ids.into_iter().flat_map(build_corrupt_items) {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", 2).with_load_balancer());
        harness.deploy_baseline(&[&web]);
        harness.add_item(item.clone());
        let statuses = harness.simulation.run_process(|cx| async move {
            commands::get_statuses(&cx, &ServiceSelection::default()).await
        });
        assert_eq!(statuses.unwrap().unwrap()[0].phase, Phase::Stable, "{item:?}");

        let controller = harness.start_controller_and_wait();
        harness.add_item(item.clone());
        let crashed_task = harness.list_task_ids(&web).remove(0);
        harness.crash_task(&crashed_task);
        harness.advance_seconds(120);
        assert_eq!(harness.format_serving_images(&web), "2 app:1", "{item:?}");
        harness.send_manifests(&controller, &[&web.with_image("app:2")]);
        harness.wait_for_images(&web, "2 app:2");
        harness.run_apply(&[&web.with_image("app:3")]).expect_exit_code(0);
    }
}

#[test]
fn keeps_leadership_when_own_heartbeat_is_corrupt() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 2));
    harness.deploy_baseline(&[&web]);
    let controller = harness.start_controller_and_wait();
    let heartbeat_id =
        harness.iter_items().find(|item| item.key.id.contains("#process#")).unwrap().key.id.clone();
    let [keys_only_item, ..] = build_corrupt_items(&heartbeat_id);
    harness.add_item(keys_only_item);
    harness.advance_seconds(60);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        harness.format_process_transcript(controller.pid).matches("elected leader").count(),
        1
    );
}

#[test]
fn fails_only_the_service_whose_record_or_claim_is_corrupt() {
    for (service_count, id) in [(2, "service#s0"), (12, "service#s0"), (2, "claim#s0")] {
        let (mut harness, services) = (
            TestHarness::with_quick_timings(),
            build_numbered_services(service_count, |name| build_service(name, 1)),
        );
        harness.deploy_baseline(&to_refs(&services));
        let [_, invalid_json_item, _] = build_corrupt_items(id);
        harness.add_item(invalid_json_item);
        let updated_services: Vec<_> =
            services.iter().map(|manifest| manifest.with_image("app:2")).collect();
        harness
            .run_apply(&to_refs(&updated_services))
            .expect_exit_code(1)
            .assert_diagnostic_contains(&format!("`{id}` in cluster prod is corrupt"));
        assert_eq!(harness.format_serving_images(&services[0]), "1 app:1");
        assert_eq!(harness.format_serving_images(&services[1]), "1 app:2");
    }
}

#[test]
fn ignores_copy_of_another_services_record() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 2));
    harness.deploy_baseline(&[&web]);
    let mut copied_item =
        harness.iter_items().find(|item| item.key.id == "service#web").unwrap().clone();
    copied_item.key.id.push_str("-backup");
    harness.add_item(copied_item);
    let statuses = harness.simulation.run_process(|cx| async move {
        commands::get_statuses(&cx, &ServiceSelection::default()).await
    });
    assert_eq!(statuses.unwrap().unwrap().len(), 1);
}

#[test]
fn does_not_report_tasks_of_corrupt_record_as_unrecorded() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 2));
    harness.deploy_baseline(&[&web]);
    let [_, invalid_json_item, _] = build_corrupt_items("service#web");
    harness.add_item(invalid_json_item);
    let controller = harness.start_controller();
    harness.advance_seconds(600);
    let log = harness.format_process_transcript(controller.pid);
    assert!(log.contains("`service#web` in cluster prod is corrupt"), "{log}");
    let mut events = harness.simulation.get_events(controller.pid).iter();
    assert!(!events.any(|(_, event)| matches!(event, Event::UnrecordedTasks { .. })));
}
