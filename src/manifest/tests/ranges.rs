//! Numeric ranges, image references and suggested names.

use super::*;
use crate::manifest::image::check_image_reference;

fn build_fargate_service(fields: &str) -> String {
    let manifest_text = build_service_with_container(fields)
        .replace("family: web", "family: web, networkMode: awsvpc, cpu: 256, memory: 512");
    manifest_text.replace("direct", "native") + "  launchType: FARGATE\n"
}

/// `build_text` must load with `minimum` and `maximum`, and fail at `field` just outside them.
#[track_caller]
fn assert_range(field: &str, minimum: i64, maximum: i64, build_text: impl Fn(String) -> String) {
    for boundary_value in [minimum, maximum] {
        parse_spec(&build_text(format!("{field}: {boundary_value}")));
    }
    for boundary_value in [minimum - 1, maximum + 1] {
        assert_rejected(&build_text(format!("{field}: {boundary_value}")), field);
    }
}

#[test]
fn checks_fargate_container_limits_only_on_fargate() {
    for (field, minimum, maximum) in [("stopTimeout", 2, 120), ("memory", 0, 512), ("cpu", 0, 256)]
    {
        assert_range(field, minimum, maximum, |field_entry| build_fargate_service(&field_entry));
    }
    assert_rejected(&build_fargate_service("startTimeout: 1"), "at least 2 seconds");
    parse_spec(&build_fargate_service("startTimeout: 600"));
    let ec2_service = build_service_with_container("stopTimeout: 1200");
    assert_eq!(get_first_container(&parse_spec(&ec2_service))["stopTimeout"], 1200);
    assert_rejected(
        &ec2_service.replace("family: web", "family: web, requiresCompatibilities: [FARGATE]"),
        "stopTimeout` is 1200, which Fargate does not allow",
    );
}

#[test]
fn checks_documented_ranges_at_their_bounds() {
    for (parent, field, minimum, maximum) in [
        ("healthCheck: {command: [CMD, a],", "interval", 5, 300),
        ("healthCheck: {command: [CMD, a],", "timeout", 2, 120),
        ("healthCheck: {command: [CMD, a],", "retries", 1, 10),
        ("healthCheck: {command: [CMD, a],", "startPeriod", 0, 300),
        ("restartPolicy: {enabled: true,", "restartAttemptPeriod", 60, 1800),
        ("linuxParameters: {", "swappiness", 0, 100),
    ] {
        assert_range(field, minimum, maximum, |field_entry| {
            build_service_with_container(&format!("{parent} {field_entry}}}"))
        });
    }
    assert_range("memoryReservation", 0, 64, |field_entry| {
        build_service_with_container(&format!("memory: 64, {field_entry}"))
    });
    assert_range("sizeInGiB", 21, 200, |field_entry| {
        build_service("web", "")
            .replace("family: web", &format!("family: web, ephemeralStorage: {{{field_entry}}}"))
    });
    for (template, field, minimum, maximum) in [
        ("@", "minimumHealthyPercent", 0, 100),
        ("@", "bakeTimeInMinutes", 0, 1440),
        ("canaryConfiguration: {@}", "canaryPercent", 1, 100),
        ("linearConfiguration: {@}", "stepPercent", 3, 100),
        ("linearConfiguration: {@}", "stepBakeTimeInMinutes", 0, 1440),
        ("earlySuccessCriteria: {@}", "healthyPercent", 0, 100),
        ("lifecycleHooks: [{timeoutConfiguration: {@}}]", "timeoutInMinutes", 1, 20_160),
    ] {
        assert_range(field, minimum, maximum, |field_entry| {
            build_native_service(&format!(
                "deploymentConfiguration: {{{}}}",
                template.replace('@', &field_entry)
            ))
        });
    }
    assert_rejected(
        &build_native_service("monitoring: {metricConfigurations: [{resolutionSeconds: 30}]}"),
        "20 or 60",
    );
}

#[test]
fn checks_image_against_reference_grammar() {
    let digest = format!("@sha256:{}", "0f".repeat(32));
    for image in [
        "nginx",
        "a/b__c/d---e.f:_V1.0-rc",
        "localhost:5000/web",
        "Registry.Example.com:443/shop/web:2",
        "[2001:db8::1]:5000/web:2",
        "my_org/web:5000",
        &format!("web{digest}"),
        &format!("host:5000/web:2{digest}"),
        &format!("{}:{}", "a".repeat(255), "b".repeat(128)),
    ] {
        assert_eq!(check_image_reference(image), Ok(()), "{image}");
    }
    for image in [
        "",
        "shop/web:web:2",
        "shop/Web",
        "IMAGE",
        "shop//web",
        "web/",
        "web:",
        "web:-a",
        "web:a#b",
        "a..b",
        "a___b",
        "web:feature/a",
        "https://host/web",
        "web@sha256:ab",
        "web@2",
        "host:port/web",
        &format!("web{digest}{digest}"),
        &"a".repeat(256),
        &format!("web:{}", "b".repeat(129)),
    ] {
        assert!(check_image_reference(image).is_err(), "{image}");
    }
    assert_rejected(
        &build_service("web", "").replace("web:1", "shop/web:web:2"),
        "not a valid image reference",
    );
}

#[test]
fn suggests_only_similar_names() {
    for (field, expected) in [
        ("autoscaling", None),
        ("deploymentStrategy", None),
        ("serviceArn", None),
        ("launch_type", Some("launchType")),
        ("replcias", Some("replicas")),
        ("healthCheckGracePeriod", Some("healthCheckGracePeriodSeconds")),
    ] {
        let errors = parse_manifests(&build_service("web", &format!("{field}: 1"))).unwrap_err();
        assert_eq!(errors.0[0].message, format!("`spec` has no field `{field}`"));
        assert_eq!(errors.0[0].hint, expected.map(|name| format!("did you mean `{name}`?")));
    }
    assert_eq!(find_similar_name("payments-db", ["payments-worker"]), None);
    assert_eq!(find_similar_name("db", ["lb"]), None);
}
