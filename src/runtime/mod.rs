//! The I/O around the executor: clocks, signals, AWS or the sandbox, file watching and HTTP.

#[cfg(feature = "aws")]
mod aws_loop;
mod command_runner;
mod event_loop;
mod file_watcher;
mod http_server;
mod metrics;
mod sandbox_loop;
mod signals;
mod stall_detector;

pub use command_runner::CommandRunner;
pub use file_watcher::spawn_file_watcher;
pub use http_server::HttpServer;
pub use metrics::Metrics;
pub use signals::EXIT_INTERRUPTED;
