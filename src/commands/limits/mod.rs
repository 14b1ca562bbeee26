//! `limits`: reports the value, source, usage and increase command of every rate limit and quota.

mod collector;
mod compute;
mod network;
mod report;
mod services;
mod usage;

use std::time::Duration;

use itertools::Itertools;
use strum::IntoEnumIterator;

use self::collector::UsageCollector;
use self::compute::measure_compute_usage;
use self::network::measure_network_usage;
use self::report::build_limit_report;
pub use self::report::{LimitReport, QuotaCode};
use self::services::list_measured_services;
pub use self::usage::LimitUsage;
use super::identity::verify_identity;
use crate::controller::quotas::read_quotas_with_timeout;
use crate::executor::Context;
use crate::model::{ClusterName, Diagnostic, Limit, ServiceSpec};

const QUOTA_READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Measures the resources of `specs` and of the services applied in `clusters`, or in every cluster
/// if that is empty. A failed read omits its measurement and emits a note.
pub async fn report_limits(
    cx: &Context,
    clusters: &[ClusterName],
    specs: &[ServiceSpec],
) -> Result<Vec<LimitReport>, Diagnostic> {
    verify_identity(cx).await?;
    let collector = &UsageCollector::new(cx);
    let read_quotas = async {
        let errors =
            read_quotas_with_timeout(cx, &Limit::iter().collect_vec(), QUOTA_READ_TIMEOUT).await;
        errors.into_iter().for_each(|error| collector.report_error(error));
    };
    let measure_usage = async {
        let (clusters, services) = list_measured_services(collector, clusters, specs).await;
        futures::join!(
            measure_compute_usage(collector, &clusters, &services),
            measure_network_usage(collector, &services)
        );
    };
    futures::join!(read_quotas, measure_usage);
    Ok(Limit::iter()
        .map(|limit| build_limit_report(cx, limit, collector.take_usage(limit)))
        .collect())
}
