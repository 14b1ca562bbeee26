//! Target registration, target quotas and draining.

use std::net::IpAddr;
use std::time::Duration;

use super::health::{schedule_target_transition, set_target_health};
use crate::model::api::{DeregisterTargets, RegisterTargets};
use crate::model::{
    ApiErrorKind, Limit, Target, TargetGroupArn, TargetHealth, TargetKind, Time, Zone, seconds,
};
use crate::sim::ground_truth::queries::is_group_member;
use crate::sim::invariants::intents::check_registration_intents;
use crate::sim::invariants::ownership::check_target_ownership;
use crate::sim::limits::is_over_quota;
use crate::sim::response::{ServiceResult, build_error, validate_batch_size};
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::{AccountState, Owner, SimTarget};

/// Registers all of `targets`, or none of them on an error.
pub fn register_targets(
    account: &mut AccountState,
    arn: &TargetGroupArn,
    targets: &[Target],
    owner: Owner,
) -> ServiceResult<()> {
    validate_batch_size("Targets", targets.len(), 200)?;
    let group = account.load_balancing.get_target_group(arn)?;
    let has_valid_type = |target: &Target| match group.view.kind {
        TargetKind::Ip => target.id.parse::<IpAddr>().is_ok(),
        TargetKind::Instance => target.id.starts_with("i-"),
        TargetKind::Other => false,
    };
    if let Some(target) = targets.iter().find(|target| !has_valid_type(target)) {
        let message = format!("InvalidTarget: '{}' is not valid for this target type", target.id);
        return Err(build_error(ApiErrorKind::Invalid, message));
    }
    let new_targets = targets.iter().filter(|target| !group.targets.contains_key(target));
    let zones: Vec<Zone> = new_targets.map(|target| get_target_zone(account, target)).collect();
    if is_over_target_quota(account, arn, &zones)? {
        let message = "TooManyTargets: You've reached the limit on the number of targets";
        return Err(build_error(ApiErrorKind::QuotaReached, message));
    }
    if owner == Owner::Client {
        check_registration_intents(account, arn, targets);
    }
    for target in targets {
        if owner == Owner::Client {
            check_target_ownership(account, arn, target, "registered");
        }
        add_registration(account, arn, target, owner);
    }
    Ok(())
}

fn get_target_zone(account: &AccountState, target: &Target) -> Zone {
    account.find_task_at(target).and_then(|task| task.view.zone.clone()).unwrap_or_default()
}

fn is_over_target_quota(
    account: &mut AccountState,
    arn: &TargetGroupArn,
    zones: &[Zone],
) -> ServiceResult<bool> {
    let group = account.load_balancing.get_target_group(arn)?;
    let added_count = zones.len() as u32;
    let mut required_counts =
        vec![(Limit::TargetsPerGroup, group.targets.len() as u32 + added_count)];
    for arn in &group.view.load_balancers {
        let Some(balancer) = account.load_balancing.load_balancers.get(arn) else { continue };
        let total_count = balancer.target_counts.values().sum::<u32>() + added_count;
        let count_in_zone = |zone: &Zone| {
            let added_zone_count =
                zones.iter().filter(|other_zone| *other_zone == zone).count() as u32;
            balancer.target_counts.get(zone).unwrap_or(&0) + added_zone_count
        };
        if arn.is_network() {
            let max_zone_count = if balancer.is_cross_zone {
                total_count
            } else {
                zones.iter().map(count_in_zone).max().unwrap_or(0)
            };
            required_counts.extend([
                (Limit::TargetsPerNlb, total_count),
                (Limit::TargetsPerNlbZone, max_zone_count),
            ]);
        } else {
            required_counts.push((Limit::TargetsPerAlb, total_count));
        }
    }
    Ok(added_count > 0
        && required_counts
            .into_iter()
            .any(|(limit, required_count)| is_over_quota(account, limit, required_count)))
}

/// Registers `target`. An existing registration only changes its owner, unless it is draining: then
/// its health checks restart.
pub fn add_registration(
    account: &mut AccountState,
    arn: &TargetGroupArn,
    target: &Target,
    owner: Owner,
) {
    let Some(group) = account.load_balancing.target_groups.get(arn) else { return };
    let health = match (group.view.load_balancers.is_empty(), group.has_health_check) {
        (true, _) => TargetHealth::NotInUse(
            "Target group is not configured to receive traffic from the load balancer".into(),
        ),
        (false, true) => TargetHealth::Initial,
        (false, false) => TargetHealth::Unchecked,
    };
    let timings = &account.timings;
    let first_check_delay = if group.has_network_load_balancer() {
        timings.nlb_registration
    } else {
        timings.alb_registration
    };
    let (first_check_at, zone) =
        (account.sample_future_time(first_check_delay), get_target_zone(account, target));
    match account.load_balancing.get_target_mut(arn, target) {
        Some(registration) if registration.health != TargetHealth::Draining => {
            if (registration.owner, owner) == (Owner::Client, Owner::Other) {
                registration.taken_over_at = account.now;
            }
            return registration.owner = owner;
        }
        Some(registration) => {
            (registration.owner, registration.first_check_at) = (owner, first_check_at)
        }
        None => {
            let listener = account.load_balancing.listening_tasks.get(target);
            if let Some(task) = listener.and_then(|id| account.tasks.get_mut(id)) {
                task.registration_delay += first_check_at - account.now;
            }
            account.load_balancing.adjust_target_count(arn, &zone, 1);
            account
                .load_balancing
                .groups_by_target
                .entry(target.clone())
                .or_default()
                .insert(arn.clone());
            let new_registration = SimTarget {
                owner,
                taken_over_at: Time::EPOCH,
                health: TargetHealth::Draining,
                previous_health: None,
                changed_at: account.now,
                zone,
                first_check_at,
                next_transition_at: None,
            };
            if let Some(group) = account.load_balancing.target_groups.get_mut(arn) {
                group.targets.insert(target.clone(), new_registration);
            }
        }
    }
    set_target_health(account, arn, target, health);
}

/// Starts draining `target`, and returns the drain duration.
pub fn drain_target(
    account: &mut AccountState,
    arn: &TargetGroupArn,
    target: &Target,
    is_routed: bool,
) -> Duration {
    let Some(group) = account.load_balancing.target_groups.get(arn) else { return Duration::ZERO };
    if group
        .targets
        .get(target)
        .is_none_or(|registration| registration.health == TargetHealth::Draining)
    {
        return Duration::ZERO;
    }
    let delay = seconds(group.deregistration_delay_seconds);
    let lag_ends_at = account.sample_future_time(if group.has_network_load_balancer() {
        account.timings.nlb_lag
    } else {
        account.timings.alb_lag
    });
    let is_member =
        account.find_task_at(target).is_some_and(|task| is_group_member(account, task, arn));
    let listener =
        account.load_balancing.listening_tasks.get(target).filter(|_| is_routed && is_member);
    if let Some(task) = listener.and_then(|id| account.tasks.get_mut(id)) {
        let traffic = &mut task.traffic;
        traffic.deregistered_at = account.now;
        traffic.drained_at = traffic.drained_at.max(account.now + delay);
        traffic.lag_ends_at = traffic.lag_ends_at.max(lag_ends_at);
    }
    set_target_health(account, arn, target, TargetHealth::Draining);
    schedule_target_transition(account, arn, target, Some(account.now + delay));
    delay
}

impl HandleRequest for RegisterTargets {
    const RATE_LIMITS: &[Limit] = &[Limit::ElbAccount, Limit::ElbRegistration];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        register_targets(account, &self.group, &self.targets, Owner::Client)
    }
}

impl HandleRequest for DeregisterTargets {
    const RATE_LIMITS: &[Limit] = &[Limit::ElbAccount, Limit::ElbRegistration];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        validate_batch_size("Targets", self.targets.len(), 200)?;
        let group = account.load_balancing.get_target_group(&self.group)?;
        // Evaluated before any deregistration, so that the order of targets within a call is
        // irrelevant.
        let routing_states: Vec<bool> =
            self.targets.iter().map(|target| group.is_routing_to(target)).collect();
        for (target, is_routed) in self.targets.iter().zip(routing_states) {
            check_target_ownership(account, &self.group, target, "deregistered");
            drain_target(account, &self.group, target, is_routed);
        }
        Ok(())
    }
}
