//! The write-ahead log of a service: what the next owner needs to resolve this process's calls.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::lock::Mutex;

use crate::controller::cache::ServiceInventory;
use crate::controller::coordination::ClaimGuard;
use crate::executor::Context;
use crate::inventory::{build_claim, has_unpersisted_intents, mark_persisted};
use crate::model::api::{VersionToken, WriteCondition};
use crate::model::{Diagnostic, ProcessId, ServiceKey, timing};
use crate::rollout::{Claim, PreDeployRun};
use crate::store::{CLAIMS, Versioned};

pub struct ClaimWriter {
    cx: Context,
    guard: Rc<ClaimGuard>,
    inventory: Rc<ServiceInventory>,
    /// The last value written. `None` after another process has taken the claim.
    persisted_claim: RefCell<Option<Versioned<Claim>>>,
    /// Until this is set, the inventory lacks the previous owner's intents and must not replace
    /// them.
    is_inventory_recovered: Cell<bool>,
    write_lock: Mutex<()>,
}

impl ClaimWriter {
    pub fn new(
        cx: &Context,
        guard: &Rc<ClaimGuard>,
        inventory: &Rc<ServiceInventory>,
        claim: Versioned<Claim>,
    ) -> ClaimWriter {
        ClaimWriter {
            cx: cx.clone(),
            guard: guard.clone(),
            inventory: inventory.clone(),
            persisted_claim: RefCell::new(Some(claim)),
            is_inventory_recovered: Cell::new(false),
            write_lock: Mutex::new(()),
        }
    }

    pub fn get_claim(&self) -> Option<Claim> {
        self.persisted_claim.borrow().as_ref().map(|claim| claim.value.clone())
    }

    pub fn get_pre_deploy_run(&self) -> Option<PreDeployRun> {
        self.persisted_claim.borrow().as_ref()?.value.pre_deploy_run.clone()
    }

    pub fn mark_inventory_recovered(&self) {
        self.is_inventory_recovered.set(true);
    }

    /// Stores the inventory's launch intents and targets, which unblocks RunTask and
    /// RegisterTargets for them. Returns false if there was nothing to store.
    pub async fn persist_intents(&self) -> Result<bool, Diagnostic> {
        self.write_claim(|_| {}).await
    }

    /// Stores or removes the `preDeploy` `run`, and then updates the planner's observation of it.
    pub async fn persist_pre_deploy_run(
        &self,
        run: Option<&PreDeployRun>,
    ) -> Result<(), Diagnostic> {
        self.write_claim(|claim| claim.pre_deploy_run = run.cloned()).await?;
        self.inventory.update_observations(|observations| observations.observe_pre_deploy_run(run));
        Ok(())
    }

    /// Clears the owner, or deletes the claim of a deleted service. No write may be in flight.
    /// Returns whether the claim is confirmed not to be held by this process.
    pub async fn release_claim(&self) -> bool {
        if !self.guard.is_lease_held() {
            return true;
        }
        self.inventory.update_tasks(|tasks| tasks.launches.retain(|launch| !launch.is_unsent()));
        let is_deleted = self.inventory.get_record().is_deleted();
        let obsolete_version = (self.persisted_claim.borrow().as_ref())
            .filter(|claim| is_deleted && claim.value.pre_deploy_run.is_none())
            .map(|claim| claim.version);
        let ServiceKey { cluster, name } = self.inventory.get_key();
        if let Some(version) = obsolete_version
            && CLAIMS.delete_item(&self.cx, cluster, name, version).await == Ok(true)
        {
            return true;
        }
        loop {
            match self.write_claim(|claim| claim.owner = None).await {
                Err(error) if error.is_transient() && self.guard.is_lease_held() => {}
                write_result => return write_result.is_ok(),
            }
        }
    }

    /// Writes the inventory's intents with `update` applied. Returns whether the claim changed or
    /// an intent was waiting for it.
    async fn write_claim(&self, update: impl FnOnce(&mut Claim)) -> Result<bool, Diagnostic> {
        let _guard = self.write_lock.lock().await;
        let Some(Versioned { value: mut claim, mut version }) = self.build_claim() else {
            return Ok(false);
        };
        let owner = claim.owner.clone();
        update(&mut claim);
        // The next owner uses `written_at` to decide whether the idempotency tokens are still
        // valid.
        let is_expiring = !claim.launch_intents.is_empty()
            && self.cx.now() - claim.written_at > timing::RESYNC_INTERVAL;
        let has_changed = is_expiring
            || self
                .persisted_claim
                .borrow()
                .as_ref()
                .is_none_or(|stored_claim| stored_claim.value != claim);
        if has_changed {
            if self.is_inventory_recovered.get() {
                claim.written_at = self.cx.now();
            }
            version = self.put_claim(&claim, version, owner.as_ref()).await?;
        }
        let was_blocking = self.inventory.update_tasks(|tasks| {
            let was_blocking = has_unpersisted_intents(tasks);
            mark_persisted(tasks, &claim);
            was_blocking
        });
        self.persisted_claim.replace(Some(Versioned { value: claim, version }));
        Ok(has_changed || was_blocking)
    }

    fn build_claim(&self) -> Option<Versioned<Claim>> {
        let persisted_claim = self.persisted_claim.borrow();
        let Versioned { value: claim, version } = persisted_claim.as_ref()?;
        let claim = match self.is_inventory_recovered.get() {
            true => build_claim(&self.inventory.get_tasks(), claim, self.cx.now()),
            false => claim.clone(),
        };
        Some(Versioned { value: claim, version: *version })
    }

    /// Writes `claim` for as long as the item names `owner`, and otherwise revokes the guard.
    async fn put_claim(
        &self,
        claim: &Claim,
        mut version: VersionToken,
        owner: Option<&ProcessId>,
    ) -> Result<VersionToken, Diagnostic> {
        let cx = &self.cx.with_priority(self.inventory.get_priority());
        let key @ ServiceKey { cluster, name } = self.inventory.get_key();
        loop {
            let condition = WriteCondition::Version(version);
            if let Some(version) = CLAIMS.put_value(cx, cluster, name, claim, condition).await? {
                return Ok(version);
            }
            // Either the response to an earlier write was lost, or another process has the claim.
            match CLAIMS.get_value(cx, cluster, name).await? {
                Some(stored_claim) if stored_claim.value.owner.as_ref() == owner => {
                    version = stored_claim.version
                }
                _ => {
                    self.persisted_claim.take();
                    self.guard.revoke_claim();
                    let message = format!("another process has taken over the claim on {key}");
                    return Err(Diagnostic::new(message));
                }
            }
        }
    }
}
