use crate::inventory::test_tasks::{NOW, build_target, build_target_group};
use crate::inventory::{Registration, RegistrationAction, RegistrationState};
use crate::model::{TargetHealth, seconds};

fn build_registration(state: RegistrationState) -> Registration {
    Registration {
        state,
        changed_at: NOW,
        ..Registration::new(build_target_group(), build_target(0))
    }
}

/// Applies a listing requested `delay_seconds` after the last call, in a group that has healthy targets.
fn observe_health_after_delay(
    registration: &mut Registration,
    delay_seconds: u32,
    health: Option<TargetHealth>,
) {
    let requested_at = NOW + seconds(delay_seconds);
    registration.observe_health(health.as_ref(), false, requested_at, requested_at);
}

fn build_unhealthy_status() -> TargetHealth {
    TargetHealth::Unhealthy("timeout".to_owned())
}

#[test]
fn requires_a_call_only_when_the_state_differs_from_the_action_or_is_unconfirmed() {
    let cases = [
        (RegistrationState::NeverRegistered, [true, false]),
        (RegistrationState::Registered(TargetHealth::Healthy), [false, true]),
        (RegistrationState::Draining { since: NOW }, [true, false]),
        (RegistrationState::Deregistered { since: NOW }, [true, false]),
        (RegistrationState::Unconfirmed(RegistrationAction::Register), [true, true]),
        (RegistrationState::Unconfirmed(RegistrationAction::Deregister), [true, true]),
    ];
    let actions = [RegistrationAction::Register, RegistrationAction::Deregister];
    for (state, expected_call_requirements) in cases {
        let mut registration = build_registration(state.clone());
        assert_eq!(
            actions.map(|action| registration.is_call_required(action)),
            expected_call_requirements,
            "{state:?}"
        );
        registration.begin_call(RegistrationAction::Register);
        assert_eq!(
            actions.map(|action| registration.is_call_required(action)),
            [false; 2],
            "{state:?}"
        );
    }
}

#[test]
fn keeps_the_state_when_a_call_was_not_applied() {
    let mut registration = build_registration(RegistrationState::Registered(TargetHealth::Healthy));
    registration.begin_call(RegistrationAction::Deregister);
    assert!(!registration.is_passing());
    registration.finish_call(None, NOW);
    assert!(registration.is_passing());
}

#[test]
fn ignores_a_contradicting_listing_until_reads_are_consistent() {
    let mut registration = build_registration(RegistrationState::Draining { since: NOW });
    observe_health_after_delay(&mut registration, 4, Some(TargetHealth::Healthy));
    assert_eq!(registration.state, RegistrationState::Draining { since: NOW });
    observe_health_after_delay(&mut registration, 5, Some(TargetHealth::Healthy));
    assert_eq!(registration.state, RegistrationState::Registered(TargetHealth::Healthy));
}

#[test]
fn ignores_a_listing_requested_before_the_last_call() {
    let mut registration = build_registration(RegistrationState::Registered(TargetHealth::Initial));
    assert!(!registration.observe_health(
        Some(&TargetHealth::Healthy),
        false,
        NOW - seconds(1),
        NOW
    ));
    assert!(!registration.is_passing());
}

#[test]
fn keeps_the_deregistration_time_when_draining_ends() {
    let mut registration = build_registration(RegistrationState::Draining { since: NOW });
    observe_health_after_delay(&mut registration, 2, None);
    assert_eq!(registration.state, RegistrationState::Deregistered { since: NOW });
    assert!(registration.is_absent());
}

#[test]
fn treats_a_registered_target_as_removed_only_after_two_absences() {
    let mut registration = build_registration(RegistrationState::Registered(TargetHealth::Healthy));
    observe_health_after_delay(&mut registration, 6, Some(TargetHealth::Healthy));
    observe_health_after_delay(&mut registration, 7, None);
    assert!(registration.is_passing());
    observe_health_after_delay(&mut registration, 8, None);
    assert_eq!(registration.state, RegistrationState::Deregistered { since: NOW + seconds(8) });
}

#[test]
fn requires_a_later_listing_to_confirm_absence_after_an_unconfirmed_register() {
    let mut registration = build_registration(RegistrationState::NeverRegistered);
    registration
        .finish_call(Some(RegistrationState::Unconfirmed(RegistrationAction::Register)), NOW);
    registration
        .finish_call(Some(RegistrationState::Deregistered { since: NOW + seconds(20) }), NOW);
    observe_health_after_delay(&mut registration, 19, None);
    assert!(!registration.is_absent());
    observe_health_after_delay(&mut registration, 20, None);
    assert!(registration.is_absent());
}

#[test]
fn reports_no_traffic_for_an_always_unhealthy_target_unless_the_group_failed_open() {
    for is_failing_open in [false, true] {
        let mut registration =
            build_registration(RegistrationState::Registered(TargetHealth::Initial));
        registration.observe_health(Some(&build_unhealthy_status()), is_failing_open, NOW, NOW);
        registration.begin_call(RegistrationAction::Deregister);
        registration.finish_call(Some(RegistrationState::Draining { since: NOW }), NOW);
        assert!(!registration.is_deregistered_without_traffic());
        observe_health_after_delay(&mut registration, 5, Some(TargetHealth::Draining));
        assert_eq!(registration.is_deregistered_without_traffic(), !is_failing_open);
    }
}

#[test]
fn assumes_traffic_for_a_target_deregistered_while_initial() {
    let mut registration = build_registration(RegistrationState::Registered(TargetHealth::Initial));
    registration.begin_call(RegistrationAction::Deregister);
    assert!(!registration.has_never_had_traffic);
}

#[test]
fn reports_a_target_that_was_unhealthy_before_registration_as_initial() {
    let mut registration = build_registration(RegistrationState::NeverRegistered);
    observe_health_after_delay(&mut registration, 0, Some(build_unhealthy_status()));
    registration.finish_call(Some(RegistrationState::Registered(TargetHealth::Initial)), NOW);
    observe_health_after_delay(&mut registration, 1, Some(build_unhealthy_status()));
    assert_eq!(registration.get_health(), Some(&TargetHealth::Initial));
    observe_health_after_delay(&mut registration, 2, Some(TargetHealth::Healthy));
    observe_health_after_delay(&mut registration, 3, Some(build_unhealthy_status()));
    assert_eq!(registration.get_health(), Some(&build_unhealthy_status()));
}

#[test]
fn is_possibly_passing_after_healthy_listing_that_overlapped_the_register_call() {
    let mut registration = build_registration(RegistrationState::Registered(TargetHealth::Initial));
    let requested_at = NOW - seconds(1);
    registration.observe_health(Some(&TargetHealth::Healthy), false, requested_at, NOW);
    assert!(!registration.is_passing() && registration.is_possibly_passing());
    observe_health_after_delay(&mut registration, 1, Some(TargetHealth::Initial));
    assert!(!registration.is_possibly_passing());
}
