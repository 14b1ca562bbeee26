//! Application Auto Scaling.

use aws_sdk_applicationautoscaling::types::{ScalableDimension, ServiceNamespace};

use super::convert::{build_page, require_member};
use super::error::SendResult;
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::ServiceKey;
use crate::model::api::DescribeScalableTargets;

impl SendRequest for DescribeScalableTargets {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let resource_ids = self.services.iter().map(|service| format!("service/{service}"));
        let response = clients
            .get_autoscaling()
            .describe_scalable_targets()
            .service_namespace(ServiceNamespace::Ecs)
            .scalable_dimension(ScalableDimension::EcsServiceDesiredCount)
            .set_resource_ids(Some(resource_ids.collect()))
            .set_next_token(self.page_token.clone())
            .send()
            .await?;
        let targets = require_member(response.scalable_targets.as_ref(), "ScalableTargets")?;
        let services = targets.iter().filter_map(|target| {
            let (cluster, name) = target.resource_id().strip_prefix("service/")?.split_once('/')?;
            Some(ServiceKey::new(cluster, name))
        });
        Ok(build_page(services, response.next_token()))
    }
}
