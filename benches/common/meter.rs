//! Measures CPU time and heap usage.

use std::time::Duration;

use ecs_roll::sim::Simulation;

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

pub fn get_thread_cpu_time() -> Duration {
    cpu_time::ThreadTime::now().as_duration()
}

/// Returns the CPU time of all threads.
pub fn get_process_cpu_time() -> Duration {
    cpu_time::ProcessTime::now().as_duration()
}

pub fn to_megabytes(bytes: usize) -> f64 {
    bytes as f64 / 1e6
}

/// Returns the heap usage in bytes, excluding the simulated account. The account shares tasks and
/// names with the processes, so it is first replaced by a deep copy, which has no statistics or
/// violations.
pub fn measure_heap_excluding_account(simulation: &mut Simulation) -> usize {
    assert_eq!(simulation.account.get_violations(), []);
    let account_json = serde_json::to_vec(&simulation.account).unwrap();
    let initial_heap_bytes = HEAP.current_usage();
    let account_copy = serde_json::from_slice(&account_json).unwrap();
    let account_bytes = HEAP.current_usage() - initial_heap_bytes;
    simulation.account = account_copy;
    drop(account_json);
    HEAP.current_usage() - account_bytes
}
