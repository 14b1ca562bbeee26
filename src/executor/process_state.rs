//! The state that a `Process` shares with all of its `Context`s.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use futures::executor::LocalSpawner;

use super::clock::Clock;
use super::clock_offset::ClockOffset;
use super::credential_monitor::CredentialMonitor;
use super::dispatcher::CallDispatcher;
use super::signal::Signal;
use crate::model::{AccountSpec, Event, Time};
use crate::rate_limit::RateLimiter;

#[derive(Clone, Debug)]
pub struct ProcessSettings {
    pub region: String,
    pub account: AccountSpec,
    /// Seeds idempotency tokens, version tokens and jitter, so it must be unique to the process.
    pub seed: u64,
}

pub(super) struct ProcessState {
    pub region: String,
    pub account: RefCell<AccountSpec>,
    pub spawner: LocalSpawner,
    pub rng: RefCell<fastrand::Rng>,
    pub clock: Rc<Clock>,
    pub clock_offset: RefCell<ClockOffset>,
    pub dispatcher: Rc<CallDispatcher>,
    pub credential_monitor: CredentialMonitor,
    pub events: RefCell<Vec<Event>>,
    /// The messages that `Context::emit_warning_once` has emitted.
    pub emitted_warnings: RefCell<BTreeSet<String>>,
    pub is_interrupted: Cell<bool>,
    pub interrupt_signal: Signal,
}

impl ProcessState {
    pub fn new(settings: ProcessSettings, spawner: LocalSpawner, now: Time) -> ProcessState {
        let mut rng = fastrand::Rng::with_seed(settings.seed);
        let rate_limiter = RateLimiter::new(&settings.region, &settings.account, rng.u64(..));
        let clock = Rc::new(Clock::default());
        clock.advance_clock_to(now);
        ProcessState {
            region: settings.region,
            account: RefCell::new(settings.account),
            spawner,
            rng: RefCell::new(rng),
            dispatcher: Rc::new(CallDispatcher::new(clock.clone(), rate_limiter)),
            clock,
            clock_offset: RefCell::default(),
            credential_monitor: CredentialMonitor::default(),
            events: RefCell::default(),
            emitted_warnings: RefCell::default(),
            is_interrupted: Cell::new(false),
            interrupt_signal: Signal::default(),
        }
    }
}
