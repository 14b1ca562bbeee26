//! The conditions that block or fail a rollout, under either scheduler.
//!
//! Each gate has a pure `evaluate_gate(&PlanningInput) -> GateStatus`. A gate whose progress is stored
//! also has `find_event`, and passes only after the record contains that event, so that the next owner
//! process computes the same status.
//!
//! | Gate | Blocks |
//! |---|---|
//! | `pause`, `dependencies`, `pre_deploy` | Every launch of the requested revision, in this order |
//! | `canary` | The next canary step |
//! | `alarms`, `bake` | The `Succeeded` outcome |

pub mod alarms;
pub mod bake;
pub mod canary;
pub mod dependencies;
pub mod pause;
pub mod pre_deploy;
pub mod start;
pub mod status;
