//! The event loop that runs processes against an account, and the network that connects them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::account::Account;
use super::dispatch::handle_call;
use super::event_queue::EventQueue;
use super::fault_injection::sample_fault;
use super::invariants::observations::observe_response;
use super::state::{Caller, InjectedFault};
use super::timings::DurationRange;
use crate::executor::{CallId, Context, JoinHandle, Process, ProcessSettings};
use crate::model::{AccountSpec, ApiError, ApiErrorKind, ApiOperation, Call, Event, Reply, Time};

/// A command that runs for longer than this is considered hung.
const COMMAND_TIMEOUT: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pid(u32);

/// A handle to a started process and to its command's result.
pub struct ProcessHandle<T> {
    pub pid: Pid,
    join_handle: JoinHandle<T>,
}

impl<T> ProcessHandle<T> {
    pub fn is_done(&self) -> bool {
        self.join_handle.is_finished()
    }

    pub fn take_output(&self) -> Option<T> {
        self.join_handle.take_output()
    }
}

/// The startup options of a process.
#[derive(Clone, Debug, Default)]
pub struct ProcessOptions {
    pub account: AccountSpec,
    /// How far the process's clock is ahead of the account's.
    pub clock_skew_seconds: i32,
}

/// The call at which a process crashes:
/// `CrashPoint::after_call(2).with_operation(ApiOperation::RunTask)`. Calls are numbered from 1,
/// starting at `set_crash_point`.
#[derive(Clone, Copy, Debug)]
pub struct CrashPoint {
    remaining_call_count: u64,
    operation: Option<ApiOperation>,
    is_call_delivered: bool,
}

impl CrashPoint {
    /// Crashes before call `call_number` is sent.
    pub fn before_call(call_number: u64) -> CrashPoint {
        CrashPoint { remaining_call_count: call_number, operation: None, is_call_delivered: false }
    }

    /// Crashes after call `call_number` takes effect and before its response is read.
    pub fn after_call(call_number: u64) -> CrashPoint {
        CrashPoint { is_call_delivered: true, ..CrashPoint::before_call(call_number) }
    }

    /// Counts only the calls of `operation`.
    pub fn with_operation(self, operation: ApiOperation) -> CrashPoint {
        CrashPoint { operation: Some(operation), ..self }
    }
}

/// A call that reached the account, and its response.
#[derive(Clone, Debug)]
pub struct RecordedCall {
    pub timestamp: Time,
    pub pid: Pid,
    pub call: Call,
    pub response: Result<Reply, ApiError>,
}

struct RunningProcess {
    process: Process,
    has_exited: Box<dyn Fn() -> bool>,
    clock_skew_micros: i64,
    wakes_at: Time,
    paused_until: Time,
    crash_point: Option<CrashPoint>,
}

impl RunningProcess {
    fn get_next_run_time(&self) -> Time {
        self.wakes_at.max(self.paused_until)
    }

    /// Counts a call of `operation`. If the process crashes at it, returns whether the call is
    /// delivered.
    fn check_crash_point(&mut self, operation: ApiOperation) -> Option<bool> {
        let crash_point = self.crash_point.as_mut().filter(|crash_point| {
            crash_point.operation.is_none_or(|crash_operation| crash_operation == operation)
        })?;
        crash_point.remaining_call_count = crash_point.remaining_call_count.saturating_sub(1);
        self.crash_point
            .take_if(|crash_point| crash_point.remaining_call_count == 0)
            .map(|crash_point| crash_point.is_call_delivered)
    }
}

enum Packet {
    Request { pid: Pid, id: CallId, call: Box<Call>, sent_at: Time, is_fatal: bool },
    Response(Box<Response>),
}

struct Response {
    pid: Pid,
    id: CallId,
    call: Box<Call>,
    result: Result<Reply, ApiError>,
    /// The `Date` header. `None` for a timeout.
    date: Option<Time>,
}

type EventListener = Box<dyn FnMut(Pid, Time, Event)>;

/// Measures the processes' CPU time separately from the simulator's, with a benchmark's `clock`.
struct Stopwatch {
    clock: fn() -> Duration,
    elapsed: Duration,
}

impl Stopwatch {
    fn measure_cpu_time<T>(&mut self, operation: impl FnOnce() -> T) -> T {
        let started_at = (self.clock)();
        let output = operation();
        self.elapsed += (self.clock)().saturating_sub(started_at);
        output
    }
}

pub struct Simulation {
    pub account: Account,
    processes: BTreeMap<Pid, RunningProcess>,
    started_process_count: u32,
    in_flight_packets: EventQueue<Packet>,
    events: BTreeMap<Pid, Vec<(Time, Event)>>,
    event_listener: Option<EventListener>,
    recorded_calls: Option<Vec<RecordedCall>>,
    stopwatch: Stopwatch,
}

impl Simulation {
    pub fn new(account: Account) -> Simulation {
        Simulation {
            account,
            processes: BTreeMap::new(),
            started_process_count: 0,
            in_flight_packets: EventQueue::default(),
            events: BTreeMap::new(),
            event_listener: None,
            recorded_calls: None,
            stopwatch: Stopwatch { clock: Duration::default, elapsed: Duration::ZERO },
        }
    }

    pub fn now(&self) -> Time {
        self.account.now()
    }

    /// Starts a process that runs `command` and exits when it returns.
    pub fn start_process<T: 'static, F>(
        &mut self,
        command: impl FnOnce(Context) -> F,
    ) -> ProcessHandle<T>
    where
        F: Future<Output = T> + 'static,
    {
        self.start_process_with_options(ProcessOptions::default(), command)
    }

    pub fn start_process_with_options<T: 'static, F>(
        &mut self,
        options: ProcessOptions,
        command: impl FnOnce(Context) -> F,
    ) -> ProcessHandle<T>
    where
        F: Future<Output = T> + 'static,
    {
        let (now, clock_skew_micros) =
            (self.now(), i64::from(options.clock_skew_seconds) * 1_000_000);
        let (region, seed) = (self.account.state.region.clone(), self.account.state.rng.next_u64());
        let process = Process::new(
            ProcessSettings { region, account: options.account, seed },
            now.add_micros(clock_skew_micros),
        );
        let join_handle = process.spawn(command);
        let exit_handle = join_handle.clone();
        let has_exited = Box::new(move || exit_handle.is_finished());
        self.started_process_count += 1;
        let pid = Pid(self.started_process_count);
        self.processes.insert(
            pid,
            RunningProcess {
                process,
                has_exited,
                clock_skew_micros,
                wakes_at: now,
                paused_until: now,
                crash_point: None,
            },
        );
        ProcessHandle { pid, join_handle }
    }

    /// Starts a process and waits for it with [`Simulation::wait_for_exit`].
    pub fn run_process<T: 'static, F>(&mut self, command: impl FnOnce(Context) -> F) -> Option<T>
    where
        F: Future<Output = T> + 'static,
    {
        let handle = self.start_process(command);
        self.wait_for_exit(&handle)
    }

    /// Runs until the process of `handle` exits. Returns `None` if it was killed or exceeds
    /// `COMMAND_TIMEOUT`.
    pub fn wait_for_exit<T>(&mut self, handle: &ProcessHandle<T>) -> Option<T> {
        self.run_until(COMMAND_TIMEOUT, |simulation| !simulation.is_running(handle.pid));
        handle.take_output()
    }

    pub fn run_for(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Runs until `condition`, which is tested after every step, is true or `timeout` elapses.
    /// Returns the last value of `condition`.
    pub fn run_until(
        &mut self,
        timeout: Duration,
        mut condition: impl FnMut(&Simulation) -> bool,
    ) -> bool {
        let deadline = self.now() + timeout;
        while !condition(self) {
            if !self.run_step(deadline) {
                return condition(self);
            }
        }
        true
    }

    /// Advances to the next event and processes it. If none is due by `deadline`, advances to
    /// `deadline`, unless it is `Time::NEVER`, and returns false.
    pub fn run_step(&mut self, deadline: Time) -> bool {
        let run_times = self.processes.values().map(RunningProcess::get_next_run_time);
        let now = run_times.fold(
            self.in_flight_packets
                .get_next_time()
                .min(self.account.state.event_queue.get_next_time()),
            Time::min,
        );
        if now > deadline || now == Time::NEVER {
            self.account.advance_clock_to(if deadline == Time::NEVER {
                Time::EPOCH
            } else {
                deadline
            });
            return false;
        }
        self.account.advance_clock_to(now);
        while let Some((_, packet)) = self.in_flight_packets.pop_due(now) {
            self.deliver_packet(packet);
        }
        while let Some((&pid, _)) = self
            .processes
            .iter()
            .find(|(_, running_process)| running_process.get_next_run_time() <= now)
        {
            self.advance_process(pid);
        }
        true
    }

    pub fn is_running(&self, pid: Pid) -> bool {
        self.processes.contains_key(&pid)
    }

    /// Sends the equivalent of SIGINT or SIGTERM to process `pid`.
    pub fn interrupt_process(&mut self, pid: Pid) {
        if let Some(running_process) = self.processes.get_mut(&pid) {
            running_process.process.request_shutdown();
            running_process.wakes_at = self.account.now();
        }
    }

    /// Sends the equivalent of SIGKILL to process `pid`. The calls that it has sent still arrive.
    pub fn kill_process(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }

    pub fn set_crash_point(&mut self, pid: Pid, crash_point: CrashPoint) {
        self.processes
            .entry(pid)
            .and_modify(|running_process| running_process.crash_point = Some(crash_point));
    }

    /// Suspends process `pid` for `duration`. Its responses are queued, and its clock keeps
    /// running.
    pub fn pause_process(&mut self, pid: Pid, duration: Duration) {
        let resumes_at = self.now() + duration;
        self.processes.entry(pid).and_modify(|running_process| {
            running_process.paused_until = running_process.paused_until.max(resumes_at)
        });
    }

    /// Returns the events that process `pid` has emitted, with the account's time.
    pub fn get_events(&self, pid: Pid) -> &[(Time, Event)] {
        self.events.get(&pid).map_or(&[], Vec::as_slice)
    }

    pub fn take_events(&mut self, pid: Pid) -> Vec<(Time, Event)> {
        self.events.remove(&pid).unwrap_or_default()
    }

    /// Sends all later events to `listener` instead of storing them.
    pub fn stream_events(&mut self, listener: impl FnMut(Pid, Time, Event) + 'static) {
        self.event_listener = Some(Box::new(listener));
    }

    /// Starts recording every call that arrives, and discards the calls recorded so far.
    pub fn record_calls(&mut self) {
        self.recorded_calls = Some(Vec::new());
    }

    pub fn get_recorded_calls(&self) -> &[RecordedCall] {
        self.recorded_calls.as_deref().unwrap_or_default()
    }

    /// Stops recording, and returns the recorded calls.
    pub fn take_recorded_calls(&mut self) -> Vec<RecordedCall> {
        self.recorded_calls.take().unwrap_or_default()
    }

    /// Starts measuring the processes' CPU time with `clock`.
    pub fn measure_process_time(&mut self, clock: fn() -> Duration) {
        self.stopwatch = Stopwatch { clock, elapsed: Duration::ZERO };
    }

    pub fn get_process_time(&self) -> Duration {
        self.stopwatch.elapsed
    }

    fn advance_process(&mut self, pid: Pid) {
        let now = self.now();
        let Some(running_process) = self.processes.get_mut(&pid) else { return };
        let output = self.stopwatch.measure_cpu_time(|| {
            running_process
                .process
                .run_until_stalled(now.add_micros(running_process.clock_skew_micros))
        });
        running_process.wakes_at = output
            .wake_at
            .add_micros(-running_process.clock_skew_micros)
            .max(now + Duration::from_micros(1));
        let has_exited = (running_process.has_exited)();
        match &mut self.event_listener {
            Some(listener) => output.events.into_iter().for_each(|event| listener(pid, now, event)),
            None => self
                .events
                .entry(pid)
                .or_default()
                .extend(output.events.into_iter().map(|event| (now, event))),
        }
        for (id, call) in output.calls {
            match self
                .processes
                .get_mut(&pid)
                .and_then(|running_process| running_process.check_crash_point(call.get_operation()))
            {
                Some(false) => return self.kill_process(pid),
                crash_point => self.send_call(pid, id, call, crash_point.is_some()),
            }
        }
        if has_exited {
            self.kill_process(pid);
        }
    }

    /// Returns the arrival time of a packet that is sent now.
    fn sample_arrival_time(&mut self, operation: ApiOperation, delay_fault: InjectedFault) -> Time {
        let account = &mut self.account.state;
        let extra_delay = if sample_fault(account, delay_fault, operation) {
            account.timings.injected_delay
        } else {
            DurationRange::ZERO
        };
        account.sample_future_time(account.timings.latency)
            + account.rng.sample_duration(extra_delay)
    }

    fn send_call(&mut self, pid: Pid, id: CallId, call: Call, is_fatal: bool) {
        let (operation, sent_at) = (call.get_operation(), self.now());
        if !is_fatal && sample_fault(&mut self.account.state, InjectedFault::LostRequest, operation)
        {
            return self.schedule_timeout(pid, id, Box::new(call), sent_at);
        }
        let arrives_at = self.sample_arrival_time(operation, InjectedFault::LateRequest);
        self.in_flight_packets
            .push(arrives_at, Packet::Request { pid, id, call: Box::new(call), sent_at, is_fatal });
    }

    fn schedule_timeout(&mut self, pid: Pid, id: CallId, call: Box<Call>, sent_at: Time) {
        let timeout = self.account.state.rng.sample_duration(self.account.state.timings.timeout);
        let result = Err(ApiError::new(
            ApiErrorKind::Unavailable,
            call.get_operation(),
            "the request timed out",
        ));
        let response = Box::new(Response { pid, id, call, result, date: None });
        self.in_flight_packets.push(self.now().max(sent_at + timeout), Packet::Response(response));
    }

    fn deliver_packet(&mut self, packet: Packet) {
        match packet {
            Packet::Request { pid, id, call, sent_at, is_fatal } => {
                self.deliver_request(pid, id, call, sent_at, is_fatal);
            }
            Packet::Response(response) => self.deliver_response(response),
        }
    }

    fn deliver_request(
        &mut self,
        pid: Pid,
        id: CallId,
        call: Box<Call>,
        sent_at: Time,
        is_fatal: bool,
    ) {
        let (now, operation) = (self.now(), call.get_operation());
        let result =
            handle_call(&mut self.account.state, Caller { process_id: pid.0, sent_at }, &call);
        if let Some(calls) = &mut self.recorded_calls {
            calls.push(RecordedCall {
                timestamp: now,
                pid,
                call: Call::clone(&call),
                response: result.clone(),
            });
        }
        if is_fatal {
            self.kill_process(pid);
        } else if sample_fault(&mut self.account.state, InjectedFault::LostReply, operation) {
            self.schedule_timeout(pid, id, call, sent_at);
        } else {
            let is_slow = operation == ApiOperation::RunTask && result.is_ok();
            let processing_time =
                if is_slow { self.account.state.timings.run_task } else { DurationRange::ZERO };
            let arrives_at = self.sample_arrival_time(operation, InjectedFault::LateReply)
                + self.account.state.rng.sample_duration(processing_time);
            let date = Some(Time::from_micros(now.as_micros() / 1_000_000 * 1_000_000));
            let response = Box::new(Response { pid, id, call, result, date });
            self.in_flight_packets.push(arrives_at, Packet::Response(response));
        }
    }

    fn deliver_response(&mut self, response: Box<Response>) {
        let now = self.now();
        let Some(running_process) = self.processes.get_mut(&response.pid) else { return };
        if now < running_process.paused_until {
            return self
                .in_flight_packets
                .push(running_process.paused_until, Packet::Response(response));
        }
        let Response { pid, id, call, result, date } = *response;
        if let Ok(reply) = &result {
            observe_response(&mut self.account.state, pid.0, &call, reply);
        }
        let local_time = now.add_micros(running_process.clock_skew_micros);
        self.stopwatch.measure_cpu_time(|| {
            running_process.process.deliver_response(local_time, id, result, date)
        });
        running_process.wakes_at = now;
    }
}
