//! The default values of ECS's fields, which its API model omits.

use serde_json::{Value, json};

/// The value that ECS uses when `field` is omitted from the object `parent`. `parent` is `""` for a
/// top-level field.
pub fn get_default_value(parent: &str, field: &str) -> Option<Value> {
    Some(match (parent, field) {
        ("", "networkMode") => json!("bridge"),
        ("", "enableFaultInjection" | "enableECSManagedTags" | "enableExecuteCommand")
        | (
            "containerDefinitions",
            "disableNetworking"
            | "interactive"
            | "privileged"
            | "pseudoTerminal"
            | "readonlyRootFilesystem",
        )
        | ("mountPoints" | "volumesFrom", "readOnly")
        | ("volumes", "configuredAtLaunch") => json!(false),
        ("containerDefinitions", "essential") => json!(true),
        ("", "healthCheckGracePeriodSeconds")
        | ("containerDefinitions", "cpu")
        | ("portMappings", "hostPort")
        | ("healthCheck", "startPeriod")
        | ("capacityProviderStrategy", "weight" | "base") => json!(0),
        ("containerDefinitions", "versionConsistency") => json!("enabled"),
        ("portMappings", "protocol") => json!("tcp"),
        ("healthCheck", "interval") => json!(30),
        ("healthCheck", "timeout") => json!(5),
        ("healthCheck", "retries") => json!(3),
        ("restartPolicy", "restartAttemptPeriod") => json!(300),
        ("proxyConfiguration", "type") => json!("APPMESH"),
        ("dockerVolumeConfiguration", "scope") => json!("task"),
        ("dockerVolumeConfiguration", "driver") => json!("local"),
        ("efsVolumeConfiguration", "rootDirectory") => json!("/"),
        ("efsVolumeConfiguration", "transitEncryption")
        | ("authorizationConfig", "iam")
        | ("awsvpcConfiguration", "assignPublicIp") => json!("DISABLED"),
        ("", "platformVersion") => json!("LATEST"),
        ("", "schedulingStrategy") => json!("REPLICA"),
        ("", "propagateTags") => json!("NONE"),
        ("", "serviceConnectConfiguration") => json!({"enabled": false}),
        ("deploymentController", "type") => json!("ECS"),
        ("deploymentCircuitBreaker", "resetOnHealthyTask") => json!(true),
        ("deploymentCircuitBreaker", "thresholdConfiguration") => {
            json!({"type": "BOUNDED_PERCENT", "value": 50})
        }
        ("deploymentConfiguration", "strategy") => json!("ROLLING"),
        ("deploymentConfiguration", "alarms" | "deploymentCircuitBreaker") => {
            json!({"enable": false, "rollback": false})
        }
        _ => return None,
    })
}
