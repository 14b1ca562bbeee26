//! Distributes one revision's launches among capacities and zones, within their quotas.

use itertools::Itertools;

use super::placement::{PlacementCandidate, list_placement_candidates};
use super::usage::compute_launch_usage;
use crate::inventory::{Launch, Placement, QuotaKey, TrackedTask, Usage};
use crate::model::api::RunTask;
use crate::model::{Capacity, CapacityPool, Time, WaitReason, Zone};
use crate::planner::capacity::split_by_capacity;
use crate::planner::input::PlanningInput;
use crate::planner::plan::Plan;
use crate::planner::quota_headroom::QuotaHeadroom;
use crate::planner::quotas;
use crate::rollout::Revision;

/// The desired and existing tasks of one revision.
pub struct RevisionDemand<'a> {
    pub input: &'a PlanningInput<'a>,
    pub revision: &'a Revision,
    pub desired_count: u32,
    pub retained_tasks: &'a [&'a TrackedTask],
    pub sent_launches: Vec<&'a Launch>,
}

/// The number of tasks to launch in each placement.
pub struct Allocation {
    pub shares: Vec<CapacityAllocation>,
    /// The available units of each quota that a placement uses.
    quota_headroom: Vec<(QuotaKey, u32)>,
    last_failure_reason: Option<String>,
    /// The earliest time at which a placement's backoff ends.
    backoff_ends_at: Time,
}

/// The part of an `Allocation` for one capacity.
pub struct CapacityAllocation {
    pub capacity: Capacity,
    pub placements: Vec<PlacementAllocation>,
    desired_count: u32,
    current_count: u32,
    /// The task count of each zone, in the order of the zones' first occurrence in `placements`.
    zone_task_counts: Vec<u32>,
}

/// The part of a `CapacityAllocation` for one placement.
pub struct PlacementAllocation {
    pub placement: Placement,
    pub allocated_count: u32,
    /// An index into `CapacityAllocation::zone_task_counts`.
    zone_index: usize,
    /// The maximum `allocated_count`, which is limited during and just after a backoff.
    max_count: u32,
    per_task_usage: Usage,
    /// `per_task_usage`, with each quota as an index into `Allocation::quota_headroom`.
    indexed_usage: Vec<(usize, u32)>,
}

impl Allocation {
    pub fn new(demand: &RevisionDemand, headroom: &QuotaHeadroom) -> Allocation {
        let RevisionDemand { input, revision, desired_count, .. } = *demand;
        let mut desired_counts =
            split_by_capacity(&revision.fields, input.get_cluster(), desired_count);
        let on_demand_capacity = Capacity::Provider("FARGATE".into());
        let has_spot_fallback = input.get_policy().spot_fallback;
        if has_spot_fallback
            && desired_counts.iter().all(|(capacity, _)| *capacity != on_demand_capacity)
        {
            desired_counts.push((on_demand_capacity, 0));
        }

        let mut allocation = Allocation {
            shares: Vec::new(),
            quota_headroom: Vec::new(),
            last_failure_reason: input
                .inventory
                .placement_backoff
                .get_latest_reason()
                .map(str::to_owned),
            backoff_ends_at: Time::NEVER,
        };
        let is_sole_capacity = desired_counts.len() == 1;
        for (capacity, desired_count) in desired_counts {
            let candidates = list_placement_candidates(input, &revision.fields, &capacity);
            let zones =
                candidates.iter().map(|candidate| candidate.zone.clone()).unique().collect_vec();
            let mut share = CapacityAllocation {
                capacity,
                placements: Vec::new(),
                desired_count,
                current_count: 0,
                zone_task_counts: vec![0; zones.len()],
            };
            share.count_existing_tasks(demand, &zones, is_sole_capacity);
            allocation.add_placements(&mut share, candidates, &zones, demand, headroom);
            allocation.shares.push(share);
        }
        if has_spot_fallback {
            allocation.apply_spot_fallback(desired_count);
        }
        allocation
    }

    fn add_placements(
        &mut self,
        share: &mut CapacityAllocation,
        candidates: Vec<PlacementCandidate>,
        zones: &[Option<Zone>],
        demand: &RevisionDemand,
        headroom: &QuotaHeadroom,
    ) {
        let RevisionDemand { input, revision, .. } = *demand;
        let backoff = &input.inventory.placement_backoff;
        let has_alternative = (input.get_policy().spot_fallback
            && share.capacity.get_pool() == CapacityPool::Spot)
            || candidates
                .iter()
                .any(|candidate| backoff.get_retry_time(&candidate.placement, false).is_none());
        for PlacementCandidate { placement, zone } in candidates {
            let max_count = match backoff.get_retry_time(&placement, !has_alternative) {
                None => u32::MAX,
                Some(retry_at) if retry_at > input.now => {
                    self.backoff_ends_at = self.backoff_ends_at.min(retry_at);
                    0
                }
                // After a backoff, a single RunTask call tests whether the placement has capacity.
                Some(_)
                    if demand
                        .sent_launches
                        .iter()
                        .any(|launch| launch.get_placement() == placement) =>
                {
                    0
                }
                Some(_) => RunTask::MAX_BATCH_SIZE,
            };
            let per_task_usage =
                compute_launch_usage(input, revision, &share.capacity, placement.subnet.as_ref());
            let indexed_usage = (per_task_usage.iter())
                .map(|(quota, &units)| (self.get_or_insert_quota_index(quota, headroom), units))
                .collect();
            share.placements.push(PlacementAllocation {
                placement,
                allocated_count: 0,
                zone_index: find_zone_index(zones, zone.as_ref()).unwrap_or_default(),
                max_count,
                per_task_usage,
                indexed_usage,
            });
        }
    }

    fn get_or_insert_quota_index(&mut self, quota: &QuotaKey, headroom: &QuotaHeadroom) -> usize {
        self.quota_headroom
            .iter()
            .position(|(indexed_quota, _)| indexed_quota == quota)
            .unwrap_or_else(|| {
                self.quota_headroom.push((quota.clone(), headroom.get_available_units(quota)));
                self.quota_headroom.len() - 1
            })
    }

    /// Adds the tasks that Spot cannot launch to the on-demand share, up to `revision_count` in total.
    fn apply_spot_fallback(&mut self, revision_count: u32) {
        let Some(spot_share) =
            self.shares.iter().find(|share| share.capacity.get_pool() == CapacityPool::Spot)
        else {
            return;
        };
        let backoff_limit = spot_share
            .placements
            .iter()
            .map(|placement| placement.max_count)
            .fold(0, u32::saturating_add);
        let spot_quota = quotas::get_vcpu_quota(CapacityPool::Spot);
        let quota_limits =
            (spot_share.placements.iter().flat_map(|placement| &placement.indexed_usage))
                .filter_map(|&(quota_index, units)| {
                    let (quota, available_units) = self.quota_headroom.get(quota_index)?;
                    (Some(quota) == spot_quota.as_ref()).then(|| available_units / units.max(1))
                });
        let overflow_count = (spot_share.desired_count.saturating_sub(spot_share.current_count))
            .saturating_sub(quota_limits.fold(backoff_limit, u32::min));
        for share in self
            .shares
            .iter_mut()
            .filter(|share| share.capacity.get_pool() == CapacityPool::Fargate)
        {
            share.desired_count = (share.desired_count + overflow_count).min(revision_count);
        }
    }

    /// Allocates up to `max_count` tasks and adds their usage to `headroom`. Returns the number allocated.
    pub fn allocate_tasks(&mut self, max_count: u32, headroom: &mut QuotaHeadroom) -> u32 {
        let allocated_count =
            (0..max_count).take_while(|_| self.allocate_task().is_some()).count() as u32;
        let placements = self.shares.iter().flat_map(|share| &share.placements);
        for placement in placements.filter(|placement| placement.allocated_count > 0) {
            quotas::add_usage(
                &mut headroom.usage,
                placement.per_task_usage.clone(),
                placement.allocated_count,
            );
        }
        allocated_count
    }

    /// Allocates one task to the capacity with the lowest fraction of its `desired_count`, in the zone
    /// with the fewest tasks.
    fn allocate_task(&mut self) -> Option<()> {
        let quota_headroom = &mut self.quota_headroom;
        let (share, placement_index) = (self.shares.iter_mut())
            .filter(|share| share.current_count < share.desired_count)
            .filter_map(|share| {
                share.find_least_loaded_placement(quota_headroom).map(|index| (share, index))
            })
            .min_by_key(|(share, _)| {
                (u64::from(share.current_count) << 20) / u64::from(share.desired_count)
            })?;
        let placement = share.placements.get_mut(placement_index)?;
        for &(quota_index, units) in &placement.indexed_usage {
            quota_headroom.get_mut(quota_index)?.1 -= units;
        }
        placement.allocated_count += 1;
        share.current_count += 1;
        *share.zone_task_counts.get_mut(placement.zone_index)? += 1;
        Some(())
    }

    /// Returns why no more tasks could be allocated, and whether stopping one of the service's tasks
    /// would free the missing resource.
    pub fn find_blocker(&self, headroom: &QuotaHeadroom, plan: &mut Plan) -> (WaitReason, bool) {
        plan.schedule_replan(self.backoff_ends_at);
        let mut incomplete_shares =
            self.shares.iter().filter(|share| share.current_count < share.desired_count);
        let exhausted_quota = (incomplete_shares.clone().flat_map(|share| &share.placements))
            .filter(|placement| placement.allocated_count < placement.max_count)
            .find_map(|placement| placement.find_exhausted_quota(&self.quota_headroom));
        if let Some(quota) = exhausted_quota {
            plan.exhausted_quota = Some(quota.clone());
            return (headroom.to_wait_reason(quota), true);
        }
        let is_on_instances =
            incomplete_shares.any(|share| !share.capacity.get_pool().is_fargate());
        (
            WaitReason::Capacity { reason: self.last_failure_reason.clone().unwrap_or_default() },
            is_on_instances,
        )
    }
}

impl CapacityAllocation {
    /// Adds the retained tasks and sent launches of this capacity to `current_count` and
    /// `zone_task_counts`. If `is_sole_capacity`, adds those of every capacity.
    fn count_existing_tasks(
        &mut self,
        demand: &RevisionDemand,
        zones: &[Option<Zone>],
        is_sole_capacity: bool,
    ) {
        let tasks = demand
            .retained_tasks
            .iter()
            .map(|tracked_task| (&tracked_task.task.capacity, tracked_task.task.zone.as_ref(), 1));
        let launches = demand.sent_launches.iter().map(|Launch { intent, .. }| {
            let subnet = intent
                .subnet
                .as_ref()
                .and_then(|subnet_id| demand.input.resources.subnets.get(subnet_id));
            (&intent.capacity, subnet.map(|subnet| &subnet.zone), intent.count)
        });
        for (capacity, zone, task_count) in tasks.chain(launches) {
            if is_sole_capacity || *capacity == self.capacity {
                self.current_count += task_count;
                if let Some(zone_count) = find_zone_index(zones, zone)
                    .and_then(|index| self.zone_task_counts.get_mut(index))
                {
                    *zone_count += task_count;
                }
            }
        }
    }

    fn find_least_loaded_placement(&self, quota_headroom: &[(QuotaKey, u32)]) -> Option<usize> {
        let available_placements = self.placements.iter().enumerate().filter(|(_, placement)| {
            placement.allocated_count < placement.max_count
                && placement.find_exhausted_quota(quota_headroom).is_none()
        });
        // Within a zone, one subnet receives a full RunTask batch before the next subnet receives a task.
        let get_sort_key = |placement: &PlacementAllocation| {
            let zone_count = self.zone_task_counts.get(placement.zone_index).copied();
            (zone_count, placement.zone_index, placement.allocated_count / RunTask::MAX_BATCH_SIZE)
        };
        available_placements
            .min_by_key(|(_, placement)| get_sort_key(placement))
            .map(|(index, _)| index)
    }
}

impl PlacementAllocation {
    fn find_exhausted_quota<'a>(
        &self,
        quota_headroom: &'a [(QuotaKey, u32)],
    ) -> Option<&'a QuotaKey> {
        self.indexed_usage.iter().find_map(|&(quota_index, units)| {
            let (quota, available_units) = quota_headroom.get(quota_index)?;
            (*available_units < units).then_some(quota)
        })
    }
}

fn find_zone_index(zones: &[Option<Zone>], zone: Option<&Zone>) -> Option<usize> {
    zones.iter().position(|listed_zone| listed_zone.as_ref() == zone)
}
