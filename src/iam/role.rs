//! The values of `iam-policy --role`.

/// The principal to which the policy will be attached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum IamRole {
    /// The read-only commands `plan`, `status` and `history`
    Reader,
    /// `plan`, `apply` and the commands that control a rollout
    #[default]
    Pipeline,
    /// `controller`
    Controller,
    /// Every command, including `run`, `import` and `limits`
    Operator,
}
