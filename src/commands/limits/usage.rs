//! The measured usage of a limit in one scope.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitUsage {
    /// The Region, zone, cluster, subnet, instance type, service, target group or load balancer.
    pub scope: String,
    pub used_units: Option<u32>,
    pub free_units: Option<u32>,
    /// Additional context for `used_units` and `free_units`.
    pub detail: Option<String>,
}

impl LimitUsage {
    pub(super) fn new(scope: impl ToString, used_units: impl TryInto<u32>) -> LimitUsage {
        LimitUsage {
            scope: scope.to_string(),
            used_units: used_units.try_into().ok(),
            ..LimitUsage::default()
        }
    }

    pub(super) fn with_detail(self, detail: impl Into<String>) -> LimitUsage {
        LimitUsage { detail: Some(detail.into()), ..self }
    }
}
