/// Determines which services a process claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Reconciles the services that its command changes, unless the cluster has a live controller.
    Command,
    /// Reconciles every recorded service of the clusters in which it is the leader.
    Controller,
}
