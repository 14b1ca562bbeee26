//! A model of the Git repository from which the controllers sync manifests.

use std::collections::BTreeMap;

use ecs_roll::manifest::Manifests;
use ecs_roll::model::ServiceKey;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};

#[derive(Default)]
pub struct Repository {
    pub head: Option<Manifests>,
    pub checkouts: Vec<UnboundedSender<Manifests>>,
    /// The fingerprints that each service's record has held, oldest first.
    pub synced_fingerprints: BTreeMap<ServiceKey, Vec<String>>,
}

impl Repository {
    /// Returns the manifest channel of a new controller, which starts at `head`.
    pub fn create_checkout(&mut self) -> UnboundedReceiver<Manifests> {
        let (sender, receiver) = unbounded();
        self.head.iter().for_each(|head| sender.unbounded_send(head.clone()).unwrap());
        self.checkouts.push(sender);
        receiver
    }
}
