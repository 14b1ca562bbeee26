//! Image references and digests.

use std::collections::BTreeMap;

use super::ContainerName;

/// The image digest of each container.
pub type Digests = BTreeMap<ContainerName, String>;

/// An image in a private ECR registry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EcrImage {
    /// The reference as written in the task definition.
    pub name: String,
    pub account: String,
    pub region: String,
    pub repository: String,
    /// A tag, or a digest that starts with `sha256:`.
    pub reference: String,
}

impl EcrImage {
    /// `None` if `image` is in another registry. A digest takes precedence over a tag, as in a pull.
    pub fn parse(image: &str) -> Option<EcrImage> {
        let (host, path) = image.split_once('/')?;
        let (account, endpoint) = host.split_once('.')?;
        let endpoint = ["dkr.ecr.", "dkr.ecr-fips.", "dkr-ecr.", "dkr-ecr-fips."]
            .into_iter()
            .find_map(|prefix| endpoint.strip_prefix(prefix))?;
        let (region, domain) = endpoint.split_once('.')?;
        let name = get_image_repository(path);
        let reference = match path.split_once('@') {
            Some((_, digest)) => digest,
            None => path.get(name.len() + 1..).unwrap_or("latest"),
        };
        ["amazonaws.com", "amazonaws.com.cn", "on.aws"].contains(&domain).then(|| EcrImage {
            name: image.to_owned(),
            account: account.to_owned(),
            region: region.to_owned(),
            repository: name.to_owned(),
            reference: reference.to_owned(),
        })
    }
}

/// Removes the tag and the digest from the reference `image`.
pub fn get_image_repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    match name.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => repository,
        _ => name,
    }
}

/// Whether any container has a digest in both maps, and the two differ.
pub fn has_digest_conflict(left_digests: &Digests, right_digests: &Digests) -> bool {
    left_digests.iter().any(|(name, digest)| {
        right_digests.get(name).is_some_and(|other_digest| other_digest != digest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_parsed_image(image: &str) -> Option<String> {
        let EcrImage { account, region, repository, reference, .. } = EcrImage::parse(image)?;
        Some(format!("{account} {region} {repository} {reference}"))
    }

    #[test]
    fn parses_ecr_reference_by_digest_tag_or_latest() {
        for (path, expected) in [
            ("shop/web:1.2", "shop/web 1.2"),
            ("web", "web latest"),
            ("web:1@sha256:ab", "web sha256:ab"),
        ] {
            let parsed_image = format_parsed_image(&format!(
                "111122223333.dkr.ecr.eu-west-1.amazonaws.com/{path}"
            ));
            assert_eq!(parsed_image.unwrap(), format!("111122223333 eu-west-1 {expected}"));
        }
        let dual_stack_image = format_parsed_image("111122223333.dkr-ecr.eu-west-1.on.aws/web:1");
        assert_eq!(dual_stack_image.unwrap(), "111122223333 eu-west-1 web 1");
    }

    #[test]
    fn rejects_other_registries() {
        for image in [
            "nginx:1",
            "public.ecr.aws/nginx/nginx:1",
            "111122223333.dkr.ecr.eu-west-1.amazonaws.com.example.org/web:1",
        ] {
            assert_eq!(format_parsed_image(image), None, "{image}");
        }
    }
}
