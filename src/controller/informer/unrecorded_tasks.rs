//! Reports tasks that ecs-roll launched and that the state table has no record of.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use itertools::Itertools;

use crate::controller::cache::AwsCache;
use crate::controller::coordination::Role;
use crate::executor::Context;
use crate::model::{ClusterName, Event, ServiceKey, ServiceName};

pub struct UnrecordedTaskReporter {
    cx: Context,
    cluster: ClusterName,
    role: Role,
    cache: Rc<AwsCache>,
    /// The last reported count of each service that has unrecorded tasks.
    task_counts: RefCell<BTreeMap<ServiceName, u32>>,
}

impl UnrecordedTaskReporter {
    pub fn new(
        cx: &Context,
        cluster: &ClusterName,
        role: Role,
        cache: &Rc<AwsCache>,
    ) -> UnrecordedTaskReporter {
        UnrecordedTaskReporter {
            cx: cx.clone(),
            cluster: cluster.clone(),
            role,
            cache: cache.clone(),
            task_counts: RefCell::default(),
        }
    }

    /// A controller emits `Event::UnrecordedTasks` if `task_count` differs from the last report.
    pub fn report_task_count(&self, name: &ServiceName, task_count: u32) {
        let mut task_counts = self.task_counts.borrow_mut();
        let previous_count = match task_count {
            0 => task_counts.remove(name),
            _ => task_counts.insert(name.clone(), task_count),
        };
        if self.role == Role::Controller && previous_count.unwrap_or(0) != task_count {
            self.cx
                .emit_event(Event::UnrecordedTasks { service: self.build_key(name), task_count });
        }
    }

    /// Reports the tasks in the last cluster listing whose service is not in `recorded_names`, and
    /// returns whether there are any. A service that is being reconciled reports its own count.
    pub fn report_services_without_record(&self, recorded_names: &BTreeSet<ServiceName>) -> bool {
        let mut task_counts: BTreeMap<ServiceName, u32> =
            self.task_counts.borrow().keys().map(|name| (name.clone(), 0)).collect();
        let tasks = self.cache.get_cluster_tasks(&self.cluster).list_untracked_tasks();
        for task in tasks.iter().filter(|task| task.stop.is_none()) {
            if let Some((name, _)) = task.parse_ownership()
                && !recorded_names.contains(name)
            {
                *task_counts.entry(name.into()).or_default() += 1;
            }
        }
        let inventories = self.cache.get_inventories();
        task_counts.retain(|name, _| !inventories.has_inventory(&self.build_key(name)));
        task_counts.iter().for_each(|(name, task_count)| self.report_task_count(name, *task_count));
        task_counts.values().any(|task_count| *task_count > 0)
    }

    /// Reports a count of zero for every service, at the end of a leadership term.
    pub fn reset_task_counts(&self) {
        let service_names = self.task_counts.borrow().keys().cloned().collect_vec();
        service_names.iter().for_each(|name| self.report_task_count(name, 0));
    }

    fn build_key(&self, name: &ServiceName) -> ServiceKey {
        ServiceKey { cluster: self.cluster.clone(), name: name.clone() }
    }
}
