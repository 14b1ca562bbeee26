//! Tests `plan`'s estimate, and the benchmarks' targets at a small scale.

mod estimate;
mod failure_detection;
#[allow(dead_code)]
#[path = "../../../benches/common/services.rs"]
mod services;
mod soak;
#[path = "../../../benches/soak/soak_run.rs"]
mod soak_run;
