//! The output of a command, and assertions on it.

use std::time::Duration;

use ecs_roll::commands::{CommandReport, ServiceOutcome};
use ecs_roll::model::{Diagnostic, DiagnosticKind, Event, Time, WaitReason};

use super::manifest::Manifest;
use super::transcript::format_transcript;

/// The result and the events of a command that has exited.
pub struct CommandOutput {
    pub result: Result<CommandReport, Vec<Diagnostic>>,
    pub events: Vec<(Time, Event)>,
    pub elapsed: Duration,
}

impl CommandOutput {
    pub fn get_exit_code(&self) -> u8 {
        match &self.result {
            Ok(report) => report.get_exit_code(),
            Err(diagnostics)
                if diagnostics
                    .iter()
                    .any(|diagnostic| diagnostic.kind == DiagnosticKind::InvalidInput) =>
            {
                2
            }
            Err(_) => 1,
        }
    }

    #[track_caller]
    pub fn expect_exit_code(self, exit_code: u8) -> CommandOutput {
        assert_eq!(
            self.get_exit_code(),
            exit_code,
            "{}\n{}",
            self.format_transcript(),
            self.format_diagnostics()
        );
        self
    }

    pub fn get_notes(&self) -> Vec<String> {
        self.result
            .as_ref()
            .unwrap()
            .services
            .iter()
            .flat_map(|service| service.notes.clone())
            .collect()
    }

    pub fn get_outcome(&self, manifest: &Manifest) -> &ServiceOutcome {
        let services = &self.result.as_ref().unwrap().services;
        &services.iter().find(|service| service.key == manifest.get_key()).unwrap().outcome
    }

    /// Formats the message and the hint of each diagnostic, one diagnostic per line.
    pub fn format_diagnostics(&self) -> String {
        let diagnostics: Vec<&Diagnostic> = match &self.result {
            Err(diagnostics) => diagnostics.iter().collect(),
            Ok(report) => (report.services.iter())
                .filter_map(|service| Some(&service.get_failure()?.diagnostic))
                .collect(),
        };
        let format_line = |diagnostic: &Diagnostic| {
            format!(
                "{diagnostic}{}\n",
                diagnostic.hint.as_ref().map(|hint| format!("; hint: {hint}")).unwrap_or_default()
            )
        };
        diagnostics.into_iter().map(format_line).collect()
    }

    #[track_caller]
    pub fn assert_diagnostic_contains(&self, expected_text: &str) {
        assert!(
            self.format_diagnostics().contains(expected_text),
            "{expected_text:?} is not in:\n{}",
            self.format_diagnostics()
        );
    }

    pub fn iter_wait_reasons(&self) -> impl Iterator<Item = &WaitReason> {
        self.events.iter().filter_map(|(_, event)| match event {
            Event::StatusChanged(status) => status.wait_reason.as_ref(),
            Event::PreflightWaiting(wait_reason) => Some(wait_reason),
            _ => None,
        })
    }

    /// `label` is a value of `WaitReason::get_label`, such as the name of a limit.
    #[track_caller]
    pub fn assert_waited_for(&self, label: &str) {
        assert!(
            self.iter_wait_reasons().any(|wait_reason| wait_reason.get_label() == label),
            "no wait for {label}:\n{}",
            self.format_transcript()
        );
    }

    #[track_caller]
    pub fn assert_transcript_contains(&self, expected_text: &str) {
        assert!(
            self.format_transcript().contains(expected_text),
            "{expected_text:?} is not in:\n{}",
            self.format_transcript()
        );
    }

    #[track_caller]
    pub fn assert_elapsed_under(&self, seconds: u64) {
        assert!(
            self.elapsed.as_secs() < seconds,
            "elapsed {:?}:\n{}",
            self.elapsed,
            self.format_transcript()
        );
    }

    pub fn format_transcript(&self) -> String {
        format_transcript(&self.events)
    }
}
