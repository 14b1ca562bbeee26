//! The token cost of a call.

use crate::model::{ApiOperation, CapacityPool, Limit};

/// The number of tokens that one call consumes from each rate limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cost {
    pub api: ApiOperation,
    pub tokens: Vec<(Limit, u32)>,
}

impl Cost {
    /// One token of each rate limit that the operation table lists for `api`.
    pub fn from_operation(api: ApiOperation) -> Cost {
        Cost { api, tokens: api.get_spec().rate_limits.iter().map(|&limit| (limit, 1)).collect() }
    }

    pub fn from_run_task(pool: CapacityPool, task_count: u32, should_charge_enis: bool) -> Cost {
        Cost::from_operation(ApiOperation::RunTask)
            .with_tokens(Limit::FargateRunTask, pool.is_fargate().into())
            .with_launches(pool, task_count, should_charge_enis)
    }

    pub fn with_tokens(mut self, limit: Limit, tokens: u32) -> Cost {
        if tokens > 0 {
            self.tokens.push((limit, tokens));
        }
        self
    }

    /// Adds the cost of launching `task_count` tasks, by RunTask or by the ECS scheduler. With
    /// `should_charge_enis`, includes the EC2 calls that ECS makes in this account for each task.
    pub fn with_launches(
        self,
        pool: CapacityPool,
        task_count: u32,
        should_charge_enis: bool,
    ) -> Cost {
        let count_launches = |limited_pool| if pool == limited_pool { task_count } else { 0 };
        let eni_count = if should_charge_enis { task_count } else { 0 };
        self.with_tokens(Limit::FargateLaunch, count_launches(CapacityPool::Fargate))
            .with_tokens(Limit::SpotLaunch, count_launches(CapacityPool::Spot))
            .with_tokens(Limit::CreateEni, eni_count)
            .with_tokens(Limit::AttachEni, eni_count)
    }

    pub(super) fn iter_limits(&self) -> impl Iterator<Item = Limit> {
        self.tokens.iter().map(|&(limit, _)| limit)
    }
}
