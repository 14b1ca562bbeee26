//! Runs a command to completion on the AWS or sandbox event loop.

use std::cell::Cell;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, channel};

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};

#[cfg(feature = "aws")]
use super::aws_loop::AwsEventLoop;
use super::event_loop::EventLoop;
use super::sandbox_loop::SandboxEventLoop;
use super::signals::{EXIT_INTERRUPTED, SignalHandler};
#[cfg(feature = "aws")]
use crate::aws::AwsClient;
use crate::executor::Context;
use crate::manifest::Manifests;
use crate::model::{AccountSpec, ClusterName, Diagnostic, Event, Time};

/// Runs commands sequentially against one account.
pub struct CommandRunner {
    event_loop: Box<dyn EventLoop>,
    signal_handler: SignalHandler,
    manifest_receiver: Option<Receiver<Manifests>>,
    has_received_signal: bool,
    /// Never dropped, because dropping a `Runtime` blocks until pending DNS lookups return.
    _runtime: ManuallyDrop<Runtime>,
}

impl CommandRunner {
    #[cfg(feature = "aws")]
    pub fn connect_to_aws(
        region: Option<String>,
        profile: Option<String>,
        account: AccountSpec,
    ) -> Result<Self, Diagnostic> {
        Self::new(&mut Builder::new_multi_thread(), |runtime| {
            let client = runtime.block_on(AwsClient::connect(region, profile))?;
            Ok(AwsEventLoop::new(client, account, runtime.handle().clone()))
        })
    }

    #[cfg(not(feature = "aws"))]
    pub fn connect_to_aws(
        _: Option<String>,
        _: Option<String>,
        _: AccountSpec,
    ) -> Result<Self, Diagnostic> {
        let message = "this command requires AWS, but ecs-roll was built without the `aws` feature";
        Err(Diagnostic::from_invalid_input(message)
            .with_hint("pass --sandbox, or rebuild with `--features aws`"))
    }

    /// Opens the sandbox in `directory`, and provisions the resources that `manifests` reference.
    pub fn open_sandbox(
        directory: &Path,
        region: Option<String>,
        manifests: &Manifests,
    ) -> Result<Self, Diagnostic> {
        // The single worker thread only listens for signals.
        Self::new(Builder::new_multi_thread().worker_threads(1), |_| {
            SandboxEventLoop::open_directory(directory, region, manifests)
        })
    }

    fn new<L: EventLoop + 'static>(
        runtime_builder: &mut Builder,
        create_event_loop: impl FnOnce(&Runtime) -> Result<L, Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let to_diagnostic =
            |error: io::Error| Diagnostic::new(format!("cannot start the async runtime: {error}"));
        let runtime =
            ManuallyDrop::new(runtime_builder.enable_all().build().map_err(to_diagnostic)?);
        let signal_handler = SignalHandler::install_listener(&runtime).map_err(to_diagnostic)?;
        Ok(Self {
            event_loop: Box::new(create_event_loop(&runtime)?),
            signal_handler,
            manifest_receiver: None,
            has_received_signal: false,
            _runtime: runtime,
        })
    }

    pub fn get_time(&self) -> Time {
        self.event_loop.get_time()
    }

    /// Switches the sandbox to the host clock. A command that runs until it is interrupted needs
    /// this, because virtual time would advance without bound.
    pub fn use_real_time(&mut self) {
        self.event_loop.use_real_time();
    }

    /// In the sandbox, creates each of `clusters` that does not exist.
    pub fn provision_clusters(&mut self, clusters: &[ClusterName]) {
        self.event_loop.provision_clusters(clusters);
    }

    /// Returns a sender of manifests, whose resources the sandbox provisions while a command runs.
    pub fn create_provisioning_channel(&mut self) -> Sender<Manifests> {
        let (sender, receiver) = channel();
        self.manifest_receiver = Some(receiver);
        sender
    }

    /// Whether the sandbox's `StallDetector` interrupted the last command.
    pub fn has_stalled(&self) -> bool {
        self.event_loop.has_stalled()
    }

    /// Returns `EXIT_INTERRUPTED` if a signal was received, and otherwise 0.
    pub fn get_exit_code(&self) -> u8 {
        if self.has_received_signal { EXIT_INTERRUPTED } else { 0 }
    }

    /// Runs `command` to completion. Calls `handle_events` after every iteration, even one without
    /// events. If `handle_events` returns `Break`, the command is interrupted as by SIGINT.
    pub fn run_command<T: 'static>(
        &mut self,
        command: impl AsyncFnOnce(&Context) -> T + 'static,
        mut handle_events: impl FnMut(Time, &[Event]) -> ControlFlow<()>,
    ) -> Result<T, Diagnostic> {
        let Self { event_loop, signal_handler, manifest_receiver, has_received_signal, .. } = self;
        let output_reader = Rc::new(Cell::new(None));
        let output_writer = output_reader.clone();
        event_loop.start_command(Box::new(|cx| {
            async move { output_writer.set(Some(command(&cx).await)) }.boxed_local()
        }));
        signal_handler.run_with_graceful_stop(|is_stop_requested| {
            let mut is_interrupted = false;
            let result = loop {
                for manifests in manifest_receiver.iter().flat_map(Receiver::try_iter) {
                    event_loop.provision_resources(&manifests);
                }
                let events = match event_loop.run_iteration() {
                    Ok(events) => events,
                    Err(diagnostic) => break Err(diagnostic),
                };
                let is_cancelled = handle_events(event_loop.get_time(), &events).is_break();
                *has_received_signal |= is_stop_requested();
                if let Some(output) = output_reader.take() {
                    break Ok(output);
                }
                if (is_cancelled || *has_received_signal) && !is_interrupted {
                    is_interrupted = true;
                    event_loop.interrupt_command();
                }
            };
            event_loop.finish_command().and(result)
        })
    }
}
