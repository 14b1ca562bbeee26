//! The image reference grammar of Docker and OCI registries: `[HOST[:PORT]/]PATH[:TAG][@DIGEST]`.

use std::net::Ipv6Addr;

const MAX_NAME_LENGTH: usize = 255;
const MAX_TAG_LENGTH: usize = 128;

/// On failure, returns the rule that `reference` breaks.
pub fn check_image_reference(reference: &str) -> Result<(), &'static str> {
    let (tagged_name, digest) =
        reference.split_once('@').map_or((reference, None), |(name, digest)| (name, Some(digest)));
    let (name, tag) = match tagged_name.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        _ => (tagged_name, None),
    };
    let path = name
        .split_once('/')
        .filter(|(host, _)| is_registry(host))
        .map_or(name, |host_and_path| host_and_path.1);
    if !path.split('/').all(is_path_component) {
        Err("an image is [HOST[:PORT]/]REPOSITORY[:TAG][@DIGEST], with REPOSITORY in lowercase")
    } else if name.len() > MAX_NAME_LENGTH {
        Err("the host and the repository are at most 255 characters together")
    } else if !tag.is_none_or(is_tag) {
        Err(
            "a tag is 1 to 128 letters, digits, `_`, `.` and `-`, and does not start with `.` or `-`",
        )
    } else if !digest.is_none_or(is_digest) {
        Err("a digest is `sha256:` and 64 hexadecimal digits")
    } else {
        Ok(())
    }
}

fn is_registry(registry: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let host = registry
        .rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .map_or(registry, |host_and_port| host_and_port.0);
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(|label| {
            !label.is_empty()
                && label.trim_matches('-') == label
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        }),
    }
}

fn is_path_component(component: &str) -> bool {
    let is_alphanumeric =
        |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_separator = |separator: &str| {
        matches!(separator, "." | "_" | "__") || separator.bytes().all(|byte| byte == b'-')
    };
    component.starts_with(is_alphanumeric)
        && component.ends_with(is_alphanumeric)
        && component.split(is_alphanumeric).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    (1..=MAX_TAG_LENGTH).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "_.-".contains(character))
}

fn is_digest(digest: &str) -> bool {
    digest.split_once(':').is_some_and(|(algorithm, hash)| {
        matches!((algorithm, hash.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}
