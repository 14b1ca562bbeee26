//! Image tags and digests, and the behavior of the tasks that run each image.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::api::DescribeImages;
use crate::model::seconds;
use crate::sim::response::{ServiceResult, build_not_found_error};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ImageBehavior {
    Healthy,
    #[serde(rename = "NoPull")]
    PullFailure,
    /// Exits with `code` once it has run for `delay`.
    Exit {
        #[serde(rename = "after")]
        delay: Duration,
        code: i32,
    },
    /// Keeps running, and fails every health check once it has run for `delay`.
    Unhealthy {
        #[serde(rename = "after")]
        delay: Duration,
    },
    /// Fails every health check for `duration` after it starts, and then passes them.
    SlowStart {
        #[serde(rename = "takes")]
        duration: Duration,
    },
}

impl ImageBehavior {
    pub fn crash_after(delay_seconds: u32) -> ImageBehavior {
        ImageBehavior::Exit { delay: seconds(delay_seconds), code: 1 }
    }
}

/// Every image exists unless its name contains `missing` or it has been deleted. Digests and moved
/// tags resolve to the name that an image was pushed with, which determines its behavior.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Images {
    pub moved_tags: BTreeMap<String, String>,
    #[serde(rename = "by_digest")]
    images_by_digest: BTreeMap<String, String>,
    #[serde(rename = "deleted")]
    pub deleted_images: BTreeSet<String>,
    #[serde(skip)]
    pub behavior_rules: Vec<(String, ImageBehavior, f64)>,
}

impl Images {
    pub fn resolve_image(&self, image: &str) -> String {
        let pushed_image = match image.split_once('@') {
            Some((_, digest)) => self.images_by_digest.get(digest),
            None => self.moved_tags.get(image),
        };
        pushed_image.map_or(image, String::as_str).to_owned()
    }

    pub fn compute_digest(&mut self, pushed_image: &str) -> String {
        if let Some((_, digest)) = pushed_image.split_once('@') {
            return digest.to_owned();
        }
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(pushed_image)));
        self.record_digest(&digest, pushed_image);
        digest
    }

    pub fn record_digest(&mut self, digest: &str, pushed_image: &str) {
        self.images_by_digest.entry(digest.to_owned()).or_insert_with(|| pushed_image.to_owned());
    }

    pub fn describe_image(
        &mut self,
        DescribeImages { image }: &DescribeImages,
    ) -> ServiceResult<String> {
        let name = match self.images_by_digest.get(&image.reference) {
            Some(pushed_image) => pushed_image.clone(),
            None => format!("{}:{}", image.repository, image.reference),
        };
        let is_declared_healthy = self.behavior_rules.iter().any(|(pattern, behavior, _)| {
            *behavior == ImageBehavior::Healthy && name.contains(pattern)
        });
        if (name.contains("missing") && !is_declared_healthy)
            || self.deleted_images.iter().any(|image| image.ends_with(&name))
        {
            return Err(build_not_found_error("ImageNotFoundException: The image does not exist"));
        }
        Ok(self.compute_digest(&self.resolve_image(&image.name)))
    }
}
