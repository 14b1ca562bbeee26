//! Amazon ECR.

use aws_sdk_ecr::Config;
use aws_sdk_ecr::config::Region;
use aws_sdk_ecr::types::ImageIdentifier;

use super::convert::require_member;
use super::error::SendResult;
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::api::DescribeImages;

impl SendRequest for DescribeImages {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let image = &self.image;
        let image_id = if image.reference.starts_with("sha256:") {
            ImageIdentifier::builder().image_digest(&image.reference)
        } else {
            ImageIdentifier::builder().image_tag(&image.reference)
        };
        let response = clients
            .get_ecr()
            .describe_images()
            .registry_id(&image.account)
            .repository_name(&image.repository)
            .image_ids(image_id.build())
            .customize()
            .config_override(Config::builder().region(Region::new(image.region.clone())))
            .send()
            .await?;
        let image_details = response.image_details().first();
        require_member(
            image_details.and_then(|image_details| image_details.image_digest.clone()),
            "imageDigest",
        )
    }
}
