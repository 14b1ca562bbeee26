//! A controller keeps services at their desired state.

use ecs_roll::commands::RolloutCommand;
use ecs_roll::model::{ApiOperation, Phase, seconds};
use ecs_roll::sim::{Account, ImageBehavior};

use super::harness::TestHarness;
use super::manifest::{Manifest, build_registry_arn, build_service, build_target_group_arn};

fn deploy_with_controller(web: &Manifest) -> TestHarness {
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[web]);
    harness.start_controller_and_wait();
    harness.reset_stats();
    harness
}

#[test]
fn makes_no_writes_and_few_reads_when_idle() {
    let mut harness =
        deploy_with_controller(&build_service("web", 60).with_load_balancer().with_cloud_map());
    harness.advance_seconds(600);
    assert_eq!(harness.get_stats().count_writes(), 0);
    assert!(harness.get_stats().count_calls() < 600 * 6, "{:?}", harness.get_stats());
}

#[test]
fn replaces_and_deregisters_task_for_every_stop_cause() {
    let stop_functions = [
        Account::crash_task,
        Account::stop_task_externally,
        Account::retire_task,
        Account::interrupt_task,
    ];
    let web = build_service("web", 3).with_load_balancer().with_cloud_map();
    let mut harness = deploy_with_controller(&web);
    for stop_task in stop_functions {
        let task = harness.list_task_ids(&web).remove(0);
        stop_task(&mut harness, &task);
        assert!(harness.wait_for_images(&web, "3 app:1") < seconds(10));
        harness.advance_seconds(60);
        harness.assert_no_leaks();
    }
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 4);
}

#[test]
fn restores_externally_removed_registrations() {
    let web = build_service("web", 3).with_load_balancer().with_cloud_map();
    let mut harness = deploy_with_controller(&web);
    let (target, _) = harness.list_targets(&build_target_group_arn("web")).remove(0);
    harness.deregister_target_externally(&build_target_group_arn("web"), &target);
    assert!(harness.wait_for_images(&web, "3 app:1") < seconds(20));
    harness.advance_seconds(60);
    let task = harness.list_task_ids(&web).remove(1);
    harness.remove_instance(&build_registry_arn("web"), &task);
    assert!(harness.wait_for_images(&web, "3 app:1") < seconds(20));
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 0);
}

#[test]
fn restores_registrations_on_next_apply_without_controller() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).with_load_balancer().with_cloud_map(),
    );
    harness.deploy_baseline(&[&web]);
    let (target, _) = harness.list_targets(&build_target_group_arn("web")).remove(0);
    harness.deregister_target_externally(&build_target_group_arn("web"), &target);
    harness
        .list_task_ids(&web)
        .iter()
        .for_each(|task| harness.remove_instance(&build_registry_arn("web"), task));
    harness.advance_seconds(60);
    assert_eq!(harness.get_status(&web).phase, Phase::Healing);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).serving_count,
            harness.get_manifest_stats(&web).launched_count
        ),
        (3, 0)
    );
}

#[test]
fn replaces_unhealthy_tasks_ten_percent_at_a_time_after_replacements_are_ready() {
    for web in [
        build_service("web", 20).with_load_balancer(),
        build_service("web", 20).with_health_check(),
    ] {
        let mut harness = deploy_with_controller(&web);
        let unhealthy_ids = harness.list_task_ids(&web);
        unhealthy_ids.iter().for_each(|id| harness.fail_health_checks(id));
        let is_alive = |account: &Account, id: &str| account.get_task(id).unwrap().stop.is_none();
        harness.wait_until(3000, |account| {
            let stats = account.get_service_stats(&web.get_key());

            let remaining_count =
                unhealthy_ids.iter().filter(|id| is_alive(account, id)).count() as u32;
            assert!(stats.launched_count <= stats.serving_count + 2, "{stats:?}");
            assert!(remaining_count + stats.serving_count >= 20, "{stats:?}");
            remaining_count == 0
        });
        assert_eq!(
            (
                harness.get_manifest_stats(&web).serving_count,
                harness.get_manifest_stats(&web).launched_count
            ),
            (20, 20)
        );
    }
}

#[test]
fn stops_no_task_when_every_task_and_replacement_is_unhealthy() {
    let web = build_service("web", 20).with_load_balancer();
    let mut harness = deploy_with_controller(&web);
    let old_tasks = harness.list_task_ids(&web);
    harness.set_image_behavior("app:1", ImageBehavior::Unhealthy { delay: seconds(0) });
    old_tasks.iter().for_each(|id| harness.fail_health_checks(id));
    harness.advance_seconds(600);
    assert_eq!(harness.list_task_ids(&web)[..20], old_tasks);
    assert!(
        harness.get_manifest_stats(&web).launched_count < 20,
        "{:?}",
        harness.get_manifest_stats(&web)
    );

    harness.clear_image_behaviors();
    old_tasks.iter().for_each(|id| harness.restore_health_checks(id));
    harness.advance_seconds(300);
    assert_eq!(harness.list_task_ids(&web), old_tasks);
    harness.assert_no_leaks();
}

#[test]
fn retries_crashing_stable_revision_indefinitely_with_backoff() {
    let web = build_service("web", 10).with_load_balancer();
    let mut harness = deploy_with_controller(&web);
    harness.set_image_behavior("app:1", ImageBehavior::crash_after(2));
    harness.list_task_ids(&web).iter().for_each(|id| harness.crash_task(id));
    harness.advance_seconds(1800);
    assert!(
        (25..60).contains(&harness.get_manifest_stats(&web).launched_count),
        "{:?}",
        harness.get_manifest_stats(&web)
    );
    assert_eq!(
        harness.get_status(&web).wait_reason.map(|wait_reason| wait_reason.get_label()),
        Some("crash-loop")
    );

    harness.clear_image_behaviors();
    assert!(harness.wait_for_images(&web, "10 app:1") < seconds(120));
    harness.assert_no_leaks();
}

#[test]
fn exits_1_at_deadline_when_stable_revision_crashes() {
    let web = build_service("web", 3).with_field("progressDeadlineSeconds", 120);
    let mut harness = deploy_with_controller(&web);
    harness.set_image_behavior("app:1", ImageBehavior::crash_after(2));
    harness.list_task_ids(&web).iter().for_each(|id| harness.crash_task(id));
    harness.advance_seconds(10);
    let output = harness.run_apply(&[&web]).expect_exit_code(1);
    output.assert_diagnostic_contains("exited with code 1");
    output.assert_elapsed_under(180);

    harness.clear_image_behaviors();
    harness.wait_for_images(&web, "3 app:1");
}

#[test]
fn releases_claim_of_deleted_service_for_any_drain_time() {
    for drain_seconds in [0, 20] {
        let web = build_service("web", 2)
            .with_load_balancer()
            .with_field("minDrainSeconds", drain_seconds);
        let mut harness = deploy_with_controller(&web);
        harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
        harness.advance_seconds(1);
        assert!(harness.iter_items().all(|item| item.key.id != "claim#web"));
    }
}

#[test]
fn stops_no_task_when_target_group_is_deleted() {
    let web = build_service("web", 3).with_load_balancer();
    let mut harness = deploy_with_controller(&web);
    harness.delete_target_group(&build_target_group_arn("web"));
    harness.advance_seconds(900);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).alive_count,
            harness.get_stats().count_calls_to(ApiOperation::StopTask)
        ),
        (3, 0)
    );
    harness.run_apply(&[&web.with_target_groups(&["other"])]).expect_exit_code(0);
    assert_eq!(harness.get_manifest_stats(&web).serving_count, 3);
}

#[test]
fn keeps_tasks_and_adopts_them_on_apply_after_table_is_deleted() {
    let web = build_service("web", 3).with_load_balancer();
    let mut harness = deploy_with_controller(&web);
    let tasks = harness.list_task_ids(&web);
    harness.delete_table();
    harness.advance_seconds(600);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(
        (harness.list_task_ids(&web), harness.get_manifest_stats(&web).min_serving_count),
        (tasks, 3)
    );
}

#[test]
fn stops_unhealthy_task_before_replacing_it_when_max_surge_is_zero() {
    let web = build_service("web", 4).with_load_balancer().with_rolling_update(0, 1);
    let mut harness = deploy_with_controller(&web);
    let task = harness.list_task_ids(&web).remove(0);
    harness.fail_health_checks(&task);
    harness.advance_seconds(120);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).serving_count,
            harness.get_manifest_stats(&web).max_alive_count,
            harness.get_manifest_stats(&web).min_serving_count
        ),
        (4, 4, 3)
    );
}

#[test]
fn replaces_tasks_with_stable_revision_while_paused() {
    let web = build_service("web", 6).with_load_balancer().with_rolling_update(2, 0);
    let mut harness = deploy_with_controller(&web);
    harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_for_images(&web, "6 app:1, 2 app:2");
    harness.run_rollout_command(&web, RolloutCommand::Pause).expect_exit_code(0);
    harness.advance_seconds(5);
    harness.list_task_ids(&web).iter().take(4).for_each(|id| harness.crash_task(id));
    harness.advance_seconds(60);
    assert_eq!(harness.format_serving_images(&web), "4 app:1, 2 app:2");
}
