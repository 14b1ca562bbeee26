//! The state machine of one task's registration with a target group or a Cloud Map service.

use std::fmt;

use crate::model::{
    RegistryArn, Target, TargetGroupArn, TargetHealth, Time, get_short_name, timing,
};

/// A resource that routes traffic to tasks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TrafficSource {
    TargetGroup(TargetGroupArn),
    CloudMapService(RegistryArn),
}

impl fmt::Display for TrafficSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TrafficSource::TargetGroup(arn) => write!(f, "target group {}", arn.get_name()),
            TrafficSource::CloudMapService(arn) => {
                write!(f, "Cloud Map service {}", get_short_name(arn))
            }
        }
    }
}

/// One task's registration with one traffic source.
#[derive(Clone, Debug)]
pub struct Registration {
    pub traffic_source: TrafficSource,
    /// In Cloud Map, port 0 means that the instance has no port.
    pub target: Target,
    pub state: RegistrationState,
    /// The action of a call that is in flight, or of the unfinished Cloud Map operation that it started.
    pub pending_action: Option<RegistrationAction>,
    /// When a call from this process last changed `state`.
    pub changed_at: Time,
    /// When the last listing that was applied to `state` was requested.
    pub observed_at: Time,
    /// Whether the latest listing contained `target`, so that the measured quota usage includes it.
    pub is_listed: bool,
    /// `target` cannot have been healthy, or in a group with no healthy target, which fails open.
    pub has_never_had_traffic: bool,
    /// Whether the claim contains `target`, so that the next owner process can attribute it.
    pub is_persisted: bool,
    /// A register call has `WriteOutcome::Unknown`, so AWS may apply it after a later deregister call.
    pub has_unconfirmed_register: bool,
    /// Before this time, a healthy status may describe the stopped task that had the same address.
    pub health_valid_from: Time,
    /// `target` was unhealthy before this task was registered and in every listing since, so the
    /// status describes the stopped task that had the same address.
    pub has_stale_health: bool,
    /// The last listing showed `target` as healthy, even if it was too early to change `state`.
    pub is_listed_as_healthy: bool,
    /// For a stopped task: the current owner of its address, and when that lookup was requested.
    pub address_owner: Option<(AddressOwner, Time)>,
}

/// The task that now has a stopped task's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressOwner {
    /// No lookup at or after `since` found a task of the cluster at the address.
    Unassigned { since: Time },
    /// A task that belongs, or may belong, in the same target group. Its service now owns the target.
    GroupMember,
    /// A task that does not belong in the target group, and so receives misrouted requests.
    UnrelatedTask,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RegistrationState {
    /// The target cannot have received traffic.
    NeverRegistered,
    /// A call with this action has an unknown outcome.
    Unconfirmed(RegistrationAction),
    Registered(TargetHealth),
    /// Deregistered at `since`. No listing has confirmed the removal yet.
    Draining {
        since: Time,
    },
    /// Deregistered at `since`, and confirmed absent.
    Deregistered {
        since: Time,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RegistrationAction {
    Register,
    Deregister,
}

impl Registration {
    pub fn new(traffic_source: TrafficSource, target: Target) -> Registration {
        Registration {
            traffic_source,
            target,
            state: RegistrationState::NeverRegistered,
            pending_action: None,
            changed_at: Time::EPOCH,
            observed_at: Time::EPOCH,
            is_listed: false,
            has_never_had_traffic: true,
            is_persisted: false,
            has_unconfirmed_register: false,
            health_valid_from: Time::EPOCH,
            has_stale_health: false,
            is_listed_as_healthy: false,
            address_owner: None,
        }
    }

    /// Creates a registration for a `target` that another process may have registered.
    pub fn new_inherited(traffic_source: TrafficSource, target: Target) -> Registration {
        Registration {
            state: RegistrationState::Unconfirmed(RegistrationAction::Register),
            has_never_had_traffic: false,
            ..Registration::new(traffic_source, target)
        }
    }

    /// Returns the pending action or else the last one applied. `None` if it was never registered.
    pub fn get_last_action(&self) -> Option<RegistrationAction> {
        match (&self.pending_action, &self.state) {
            (Some(action), _) | (None, RegistrationState::Unconfirmed(action)) => Some(*action),
            (None, RegistrationState::NeverRegistered) => None,
            (None, RegistrationState::Registered(_)) => Some(RegistrationAction::Register),
            (None, RegistrationState::Draining { .. } | RegistrationState::Deregistered { .. }) => {
                Some(RegistrationAction::Deregister)
            }
        }
    }

    pub fn get_health(&self) -> Option<&TargetHealth> {
        match (&self.pending_action, &self.state) {
            (None, RegistrationState::Registered(health)) => Some(health),
            _ => None,
        }
    }

    pub fn has_endpoint(&self, traffic_source: &TrafficSource, target: &Target) -> bool {
        self.traffic_source == *traffic_source && self.target == *target
    }

    pub fn is_in_target_group(&self) -> bool {
        matches!(self.traffic_source, TrafficSource::TargetGroup(_))
    }

    pub fn is_passing(&self) -> bool {
        matches!(self.get_health(), Some(TargetHealth::Healthy | TargetHealth::Unchecked))
    }

    /// Whether the target may be healthy although `state` does not say so: it is reported as `Initial`
    /// until `health_valid_from`, or a healthy listing overlapped the register call.
    pub fn is_possibly_passing(&self) -> bool {
        let is_masked = self.get_health() == Some(&TargetHealth::Initial)
            && self.observed_at < self.health_valid_from;
        let is_registering =
            self.get_last_action() == Some(RegistrationAction::Register) && !self.is_passing();
        is_masked || (is_registering && self.is_listed_as_healthy)
    }

    /// Whether the target is confirmed absent from the traffic source, with no call that could add it.
    pub fn is_absent(&self) -> bool {
        match self.state {
            _ if self.pending_action.is_some() => false,
            RegistrationState::Deregistered { since } => {
                !self.has_unconfirmed_register || self.observed_at >= since
            }
            ref state => *state == RegistrationState::NeverRegistered,
        }
    }

    /// Whether the target was deregistered and never received traffic. This requires a listing after
    /// the deregistration, because the group may have begun to fail open just before it.
    pub fn is_deregistered_without_traffic(&self) -> bool {
        matches!(
            self.state,
            RegistrationState::Draining { .. } | RegistrationState::Deregistered { .. }
        ) && self.is_in_target_group()
            && self.has_never_had_traffic
            && self.observed_at >= self.changed_at + timing::READ_CONSISTENCY_DELAY
    }

    /// Whether the registration can be discarded once its task terminates. It is discarded as early as
    /// possible, because another task may reuse the address.
    pub fn is_finished(&self) -> bool {
        let is_draining = self.pending_action.is_none()
            && matches!(self.state, RegistrationState::Draining { .. });
        self.is_absent()
            || (is_draining && !self.has_unconfirmed_register && self.is_in_target_group())
    }

    /// Whether `action` requires a call, or the retry of a call that has an unknown outcome.
    pub fn is_call_required(&self, action: RegistrationAction) -> bool {
        self.pending_action.is_none()
            && match self.state {
                RegistrationState::Unconfirmed(_) => true,
                RegistrationState::Registered(_) => action == RegistrationAction::Deregister,
                RegistrationState::NeverRegistered
                | RegistrationState::Draining { .. }
                | RegistrationState::Deregistered { .. } => action == RegistrationAction::Register,
            }
    }

    pub fn begin_call(&mut self, action: RegistrationAction) {
        // An `initial` target can become healthy before AWS applies the deregister call.
        let is_unhealthy =
            matches!(self.state, RegistrationState::Registered(TargetHealth::Unhealthy(_)));
        self.has_never_had_traffic &= action == RegistrationAction::Register || is_unhealthy;
        self.pending_action = Some(action);
    }

    /// Clears `pending_action`. `new_state` is `None` if AWS did not apply the call.
    pub fn finish_call(&mut self, new_state: Option<RegistrationState>, now: Time) {
        self.pending_action = None;
        if let Some(new_state) = new_state {
            self.has_unconfirmed_register |=
                new_state == RegistrationState::Unconfirmed(RegistrationAction::Register);
            (self.state, self.changed_at) = (new_state, now);
        }
    }

    /// Applies the target's `health` from a listing sent at `requested_at`; `None` means not listed. A
    /// deregistration that the listing reveals is dated `deregistered_by`. Returns whether `state` changed.
    pub fn observe_health(
        &mut self,
        health: Option<&TargetHealth>,
        is_failing_open: bool,
        requested_at: Time,
        deregistered_by: Time,
    ) -> bool {
        let was_listed = std::mem::replace(&mut self.is_listed, health.is_some());
        self.is_listed_as_healthy = health == Some(&TargetHealth::Healthy);
        self.has_stale_health = matches!(health, Some(TargetHealth::Unhealthy(_)))
            && (self.has_stale_health || self.get_last_action().is_none());
        if self.pending_action.is_some()
            || requested_at < self.changed_at
            || self.state == RegistrationState::NeverRegistered
        {
            return false;
        }
        let health = match health {
            Some(TargetHealth::Healthy) if requested_at < self.health_valid_from => {
                Some(&TargetHealth::Initial)
            }
            _ if self.has_stale_health => Some(&TargetHealth::Initial),
            health => health,
        };
        let has_observation_gap = requested_at - self.observed_at.max(self.changed_at)
            > timing::ACTIVE_TARGET_POLL_INTERVAL * 2;
        let has_traffic = matches!(health, Some(TargetHealth::Healthy | TargetHealth::Unchecked));
        // A listing that contradicts the last call is applied only after `READ_CONSISTENCY_DELAY`.
        let is_consistent_read = requested_at >= self.changed_at + timing::READ_CONSISTENCY_DELAY;
        // A target that another client deregistered may have been healthy between two listings.
        let is_removed_externally = self.get_last_action() == Some(RegistrationAction::Register)
            && health.map_or(was_listed || is_consistent_read, |health| {
                *health == TargetHealth::Draining
            });
        self.has_never_had_traffic &=
            !(is_failing_open || has_observation_gap || has_traffic || is_removed_externally);
        // Pagination can skip an entry of a list that is changing, so the first absence is ignored.
        if was_listed && health.is_none() && matches!(self.state, RegistrationState::Registered(_))
        {
            return false;
        }
        self.observed_at = requested_at;

        let new_state = match (&self.state, health) {
            (&RegistrationState::Draining { since }, None) if requested_at >= since => {
                RegistrationState::Deregistered { since }
            }
            (
                RegistrationState::Draining { .. } | RegistrationState::Deregistered { .. },
                None | Some(TargetHealth::Draining),
            ) => return false,
            (RegistrationState::Registered(_), Some(health))
                if *health != TargetHealth::Draining =>
            {
                RegistrationState::Registered(health.clone())
            }
            _ if !is_consistent_read => return false,
            (_, None) => RegistrationState::Deregistered { since: deregistered_by },
            (_, Some(TargetHealth::Draining)) => {
                RegistrationState::Draining { since: deregistered_by }
            }
            (_, Some(health)) => RegistrationState::Registered(health.clone()),
        };
        std::mem::replace(&mut self.state, new_state) != self.state
    }
}
