//! Typed names and ARNs, and the markers that identify the tasks of a service.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};
use smallstr::SmallString;

/// Defines string newtypes that are cheap to clone and are distinct types.
macro_rules! define_id_types {
    ($text:ty: $($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name($text);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

// Stored inline, because every poll hashes and compares the ID of every task.
define_id_types! { SmallString<[u8; 32]>:
    /// The last segment of a task's ARN.
    TaskId,
}

define_id_types! { ArcStr:
    /// A cluster's short name, never its ARN.
    ClusterName,
    ServiceName,
    ContainerName,
    DefinitionArn,
    ContainerInstanceArn,
    ProviderName,
    DeploymentId,
    SubnetId,
    Zone,
    TargetGroupArn,
    LoadBalancerArn,
    /// A Cloud Map service's ARN.
    RegistryArn,
    OperationId,
    /// The hash of all settings that define a task and its registrations.
    RevisionId,
    /// Identifies one lease of one running ecs-roll process.
    ProcessId,
    /// Lets a request be retried without being applied twice.
    IdempotencyToken,
}

/// The segment of `arn` after its last `/`. A name without `/` is returned unchanged.
pub fn get_short_name(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

impl TargetGroupArn {
    /// The target group's name: `web` in `…:targetgroup/web/73e2d6bc24d8a067`.
    pub fn get_name(&self) -> &str {
        self.split('/').nth(1).unwrap_or(self)
    }
}

impl LoadBalancerArn {
    pub fn is_network(&self) -> bool {
        self.contains(":loadbalancer/net/")
    }
}

/// The prefixes of the service name in the `startedBy` of service tasks and of one-off tasks.
pub(super) const STARTED_BY_PREFIX: &str = "ecs-roll/";
pub(super) const ONE_OFF_STARTED_BY_PREFIX: &str = "ecs-roll-run/";
/// The prefix of the service name in the `group` of service tasks.
pub(super) const GROUP_PREFIX: &str = "ecs-roll:";

/// The prefix of the `reason` of each StopTask call that follows a drain.
pub const STOP_REASON_PREFIX: &str = "ecs-roll: retired";

/// A service is identified by its cluster and its name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ServiceKey {
    pub cluster: ClusterName,
    pub name: ServiceName,
}

impl ServiceKey {
    pub fn new(cluster: &str, name: &str) -> ServiceKey {
        ServiceKey { cluster: cluster.into(), name: name.into() }
    }

    /// The `startedBy` of the service's tasks. It marks ownership instead of a tag, because
    /// StopTask deletes tags.
    pub fn format_started_by(&self) -> String {
        format!("{STARTED_BY_PREFIX}{}", self.name)
    }

    pub fn format_one_off_started_by(&self) -> String {
        format!("{ONE_OFF_STARTED_BY_PREFIX}{}", self.name)
    }

    pub fn format_one_off_group(&self) -> String {
        format!("ecs-roll-run:{}", self.name)
    }

    pub fn format_task_group(&self, revision: &RevisionId) -> String {
        format!("{GROUP_PREFIX}{}:{revision}", self.name)
    }
}

impl fmt::Display for ServiceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.cluster, self.name)
    }
}

impl fmt::Debug for ServiceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
