//! The workers that execute a plan's actions. Each receives only the reconciler parts that it uses.

mod address_lookups;
mod definitions;
mod dependencies;
mod intents;
mod launch;
mod log_options;
mod mutation;
mod pre_deploy;
mod registration;
mod revision_recovery;
mod stop;

pub use address_lookups::resolve_address_owners;
pub use definitions::{DefinitionWorker, register_pinned_definition};
pub use dependencies::watch_dependencies;
pub use intents::persist_intents;
pub use launch::LaunchWorker;
pub use mutation::MutationWorker;
pub use pre_deploy::PreDeployWorker;
pub use registration::RegistrationWorker;
pub use revision_recovery::{is_revision_recovery_required, recover_revisions};
pub use stop::stop_tasks;
