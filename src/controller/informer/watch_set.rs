//! The tasks, registrations and deployment that the informers poll for one service.

use std::rc::Rc;

use super::deployment_tracker::DeploymentTracker;
use super::registrations::RegistrationInformer;
use super::task_watch::TaskWatch;
use crate::controller::cache::{AwsCache, ServiceInventory};
use crate::executor::Context;

pub struct WatchSet {
    tasks: Rc<TaskWatch>,
    registrations: Rc<RegistrationInformer>,
    deployment: Option<Rc<DeploymentTracker>>,
}

impl WatchSet {
    /// `deployment` is `Some` if an ECS service launches and registers the tasks.
    pub fn new(
        cx: &Context,
        cache: &Rc<AwsCache>,
        inventory: &Rc<ServiceInventory>,
        deployment: Option<&Rc<DeploymentTracker>>,
    ) -> WatchSet {
        WatchSet {
            tasks: Rc::new(TaskWatch::new(inventory)),
            registrations: Rc::new(RegistrationInformer::new(cx, cache, inventory, deployment)),
            deployment: deployment.cloned(),
        }
    }

    pub fn get_task_watch(&self) -> &Rc<TaskWatch> {
        &self.tasks
    }

    pub fn get_registration_informer(&self) -> &Rc<RegistrationInformer> {
        &self.registrations
    }

    pub fn get_deployment_tracker(&self) -> Option<&Rc<DeploymentTracker>> {
        self.deployment.as_ref()
    }
}
