//! The launch tokens and targets that each service's claim has contained.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::api::ItemKey;
use crate::model::{IdempotencyToken, Target, TargetGroupArn, Time};
use crate::rollout::Claim;

/// How long an intent is retained after it leaves its claim. Exceeds the maximum request latency.
const INTENT_RETENTION: Duration = Duration::from_hours(1);

/// A write that a client must store in a claim before it sends the request.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Intent {
    Launch(IdempotencyToken),
    Register(TargetGroupArn, Target),
}

/// Deleting or restoring the state table does not clear this log, because a client that has not
/// detected the change still sends the requests that it stored earlier.
#[derive(Clone, Default)]
pub struct IntentLog {
    /// By claim item: the time at which each intent left the claim, or `None` while it is there.
    intents_by_claim: BTreeMap<ItemKey, FxHashMap<Intent, Option<Time>>>,
}

impl IntentLog {
    /// Records that `claim` is the content of the item `key` from `now` on.
    pub fn record_claim(&mut self, key: &ItemKey, claim: &Claim, now: Time) {
        let intents = self.intents_by_claim.entry(key.clone()).or_default();
        intents.retain(|_, removed_at| now - *removed_at.get_or_insert(now) < INTENT_RETENTION);
        let launches =
            claim.launch_intents.iter().map(|intent| Intent::Launch(intent.token.clone()));
        let registrations = claim.targets.values().flatten().filter_map(|(group_index, target)| {
            Some(Intent::Register(claim.target_groups.get(*group_index)?.clone(), target.clone()))
        });
        intents.extend(launches.chain(registrations).map(|intent| (intent, None)));
    }

    pub fn has_claim(&self, key: &ItemKey) -> bool {
        self.intents_by_claim.contains_key(key)
    }

    pub fn has_intent(&self, key: &ItemKey, intent: &Intent) -> bool {
        self.intents_by_claim.get(key).is_some_and(|intents| intents.contains_key(intent))
    }
}
