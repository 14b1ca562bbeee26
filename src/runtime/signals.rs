//! Handles SIGINT and SIGTERM. The first signal requests a graceful stop, and the second exits.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::runtime::Runtime;

pub const EXIT_INTERRUPTED: u8 = 130;

pub struct SignalHandler {
    /// Set from the start of a command until it returns or the first signal arrives.
    can_stop_gracefully: Arc<AtomicBool>,
}

impl SignalHandler {
    /// Listens on a worker thread of `runtime`, so that a signal can end a blocked main thread.
    pub fn install_listener(runtime: &Runtime) -> io::Result<Self> {
        let _runtime_guard = runtime.enter();
        let mut signals = create_signal_stream()?;
        let can_stop_gracefully = Arc::new(AtomicBool::new(false));
        let handler = Self { can_stop_gracefully: can_stop_gracefully.clone() };
        runtime.spawn(async move {
            loop {
                futures::StreamExt::next(&mut signals).await;
                if !can_stop_gracefully.swap(false, Ordering::SeqCst) {
                    std::process::exit(EXIT_INTERRUPTED.into());
                }
            }
        });
        Ok(handler)
    }

    /// Runs `command`, whose argument returns `true` after the first signal. Outside this call,
    /// such as at a prompt, no work is in flight, so the first signal exits the process.
    pub fn run_with_graceful_stop<T>(&self, command: impl FnOnce(&dyn Fn() -> bool) -> T) -> T {
        self.can_stop_gracefully.store(true, Ordering::SeqCst);
        let result = command(&|| !self.can_stop_gracefully.load(Ordering::SeqCst));
        self.can_stop_gracefully.store(false, Ordering::SeqCst);
        result
    }
}

#[cfg(unix)]
fn create_signal_stream() -> io::Result<impl futures::Stream<Item = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let to_stream = |mut signal: tokio::signal::unix::Signal| {
        futures::stream::poll_fn(move |cx| signal.poll_recv(cx))
    };
    let (sigint, sigterm) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(futures::stream::select(to_stream(sigint), to_stream(sigterm)))
}

#[cfg(windows)]
fn create_signal_stream() -> io::Result<impl futures::Stream<Item = ()>> {
    let mut signal = tokio::signal::windows::ctrl_c()?;
    Ok(futures::stream::poll_fn(move |cx| signal.poll_recv(cx)))
}
