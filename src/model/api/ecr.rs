//! Requests to Amazon ECR.

use crate::model::EcrImage;

/// Reads the digest of `image`. Fails with `NotFound` if the image does not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeImages {
    pub image: EcrImage,
}
