//! A process's pending or granted request to reconcile one service.

use std::cell::{Cell, RefCell};

use crate::executor::Signal;
use crate::model::{Diagnostic, ProcessId};

/// Exists while the process holds the service's claim or is waiting for it.
#[derive(Default)]
pub struct ClaimRequest {
    is_cancelled: Cell<bool>,
    /// Notified on cancellation, lease loss and shutdown. It is separate from the coordinator's
    /// signal, which is notified every second and would wake every service.
    interrupt_signal: Signal,
    /// Whether the claim item may name this process: a write was sent, and no release is confirmed.
    is_possibly_held: Cell<bool>,
    /// The process that has priority for the service.
    current_owner: RefCell<Option<ProcessId>>,
    /// The non-retryable error that prevents reconciliation.
    error: RefCell<Option<Diagnostic>>,
}

impl ClaimRequest {
    pub fn cancel_request(&self) {
        self.is_cancelled.set(true);
        self.interrupt_signal.notify_all();
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.get()
    }

    pub fn get_interrupt_signal(&self) -> &Signal {
        &self.interrupt_signal
    }

    pub fn is_possibly_held(&self) -> bool {
        self.is_possibly_held.get()
    }

    pub fn set_possibly_held(&self, is_possibly_held: bool) {
        self.is_possibly_held.set(is_possibly_held);
    }

    pub fn get_current_owner(&self) -> Option<ProcessId> {
        self.current_owner.borrow().clone()
    }

    pub fn set_current_owner(&self, owner: Option<ProcessId>) {
        self.current_owner.replace(owner);
    }

    pub fn get_error(&self) -> Option<Diagnostic> {
        self.error.borrow().clone()
    }

    pub fn set_error(&self, error: Option<Diagnostic>) {
        self.error.replace(error);
    }
}
