//! Generates `ecs_model.json` from the SDK, and tests that the committed file is current.

use aws_sdk_ecs::operation::create_service::CreateServiceInput;
use aws_sdk_ecs::operation::register_task_definition::RegisterTaskDefinitionInput;
use aws_sdk_ecs::operation::run_task::RunTaskInput;
use aws_sdk_ecs::operation::update_service::UpdateServiceInput;
use aws_sdk_ecs::types;
use aws_smithy_schema::Schema;
use aws_smithy_schema::serde::{SerdeError, ShapeDeserializer};
use aws_smithy_types::{BigDecimal, BigInteger, Blob, DateTime, Document};

use super::model::{EcsModel, MODEL_JSON, Member, MemberType};

type ReadResult<T> = Result<T, SerdeError>;

#[test]
fn committed_model_matches_locked_sdk() {
    let generated_json = serde_json::to_string_pretty(&generate_model()).unwrap() + "\n";
    if std::env::var_os("UPDATE_ECS_MODEL").is_some() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/ecs_schema/ecs_model.json");
        std::fs::write(path, generated_json).unwrap();
    } else {
        assert!(
            generated_json == MODEL_JSON,
            "ecs_model.json differs from the SDK: run `UPDATE_ECS_MODEL=1 cargo test --lib committed_model`"
        );
    }
}

fn generate_model() -> EcsModel {
    EcsModel {
        register_task_definition_input: record_members(RegisterTaskDefinitionInput::deserialize),
        create_service_input: record_members(CreateServiceInput::deserialize),
        update_service_input_names: list_member_names(UpdateServiceInput::SCHEMA),
        run_task_input_names: list_member_names(RunTaskInput::SCHEMA),
        service_names: list_member_names(types::Service::SCHEMA),
    }
}

fn list_member_names(schema: &'static Schema<'static>) -> Vec<&'static str> {
    schema.members().iter().filter_map(|member| member.member_name()).collect()
}

fn record_members<T>(deserialize: fn(&mut dyn ShapeDeserializer) -> ReadResult<T>) -> Vec<Member> {
    match TypeRecorder::record_type("", "", |recorder| deserialize(recorder).map(drop)) {
        MemberType::Structure(members) => members,
        _ => panic!("an operation's input is a structure"),
    }
}

/// The SDK's run-time schemas do not list enum values, so this maps each member to its enum.
fn get_string_type(parent: &str, member: &str) -> MemberType {
    let enum_values = match (parent, member) {
        ("", "availabilityZoneRebalancing") => types::AvailabilityZoneRebalancing::values(),
        ("", "ipcMode") => types::IpcMode::values(),
        ("", "launchType") => types::LaunchType::values(),
        ("", "networkMode") => types::NetworkMode::values(),
        ("", "pidMode") => types::PidMode::values(),
        ("", "requiresCompatibilities") => types::Compatibility::values(),
        ("", "schedulingStrategy") => types::SchedulingStrategy::values(),
        (_, "assignPublicIp") => types::AssignPublicIp::values(),
        (_, "logDriver") => types::LogDriver::values(),
        (_, "propagateTags") => types::PropagateTags::values(),
        (_, "versionConsistency") => types::VersionConsistency::values(),
        ("dependsOn", "condition") => types::ContainerCondition::values(),
        ("deploymentConfiguration", "strategy") => types::DeploymentStrategy::values(),
        ("deploymentController", "type") => types::DeploymentControllerType::values(),
        ("firelensConfiguration", "type") => types::FirelensConfigurationType::values(),
        ("lifecycleHooks", "lifecycleStages") => types::DeploymentLifecycleHookStage::values(),
        ("placementConstraints", "type") => types::PlacementConstraintType::values(),
        ("placementStrategy", "type") => types::PlacementStrategyType::values(),
        ("portMappings", "appProtocol") => types::ApplicationProtocol::values(),
        ("portMappings", "protocol") => types::TransportProtocol::values(),
        ("runtimePlatform", "cpuArchitecture") => types::CpuArchitecture::values(),
        ("runtimePlatform", "operatingSystemFamily") => types::OsFamily::values(),
        ("ulimits", "name") => types::UlimitName::values(),
        _ => return MemberType::String,
    };
    MemberType::Enum(enum_values.to_vec())
}

/// A deserializer that offers every member, and records the type that the SDK reads for each.
struct TypeRecorder<'a> {
    parent: &'a str,
    member: &'a str,
    member_type: MemberType,
}

impl TypeRecorder<'_> {
    fn record_type(
        parent: &str,
        member: &str,
        read_member: impl FnOnce(&mut TypeRecorder) -> ReadResult<()>,
    ) -> MemberType {
        let mut recorder = TypeRecorder { parent, member, member_type: MemberType::Document };
        // The SDK may reject a placeholder value, but only after its type has been recorded.
        read_member(&mut recorder).ok();
        recorder.member_type
    }

    fn set_type<T>(&mut self, member_type: MemberType, placeholder: T) -> ReadResult<T> {
        self.member_type = member_type;
        Ok(placeholder)
    }

    /// For types that no ECS input has. The member stays a `Document`, which is sent unchanged.
    fn reject_type<T>(&self) -> ReadResult<T> {
        Err(SerdeError::unsupported(self.member))
    }
}

impl ShapeDeserializer for TypeRecorder<'_> {
    fn read_struct(
        &mut self,
        schema: &Schema<'_>,
        read_member: &mut dyn FnMut(&Schema<'_>, &mut dyn ShapeDeserializer) -> ReadResult<()>,
    ) -> ReadResult<()> {
        let members = schema.members().iter().filter_map(|member| {
            let name = member.member_name()?;
            let member_type =
                Self::record_type(self.member, name, |recorder| read_member(member, recorder));
            Some(Member { name: name.to_owned(), member_type })
        });
        self.set_type(MemberType::Structure(members.collect()), ())
    }

    fn read_list(
        &mut self,
        _: &Schema<'_>,
        read_member: &mut dyn FnMut(&mut dyn ShapeDeserializer) -> ReadResult<()>,
    ) -> ReadResult<()> {
        let item_type =
            Self::record_type(self.parent, self.member, |recorder| read_member(recorder));
        self.set_type(MemberType::List(Box::new(item_type)), ())
    }

    fn read_map(
        &mut self,
        _: &Schema<'_>,
        read_member: &mut dyn FnMut(String, &mut dyn ShapeDeserializer) -> ReadResult<()>,
    ) -> ReadResult<()> {
        let value_type = Self::record_type(self.parent, self.member, |recorder| {
            read_member(String::new(), recorder)
        });
        self.set_type(MemberType::Map(Box::new(value_type)), ())
    }

    fn read_string(&mut self, _: &Schema<'_>) -> ReadResult<String> {
        self.set_type(get_string_type(self.parent, self.member), String::new())
    }

    fn read_boolean(&mut self, _: &Schema<'_>) -> ReadResult<bool> {
        self.set_type(MemberType::Boolean, false)
    }

    fn read_byte(&mut self, _: &Schema<'_>) -> ReadResult<i8> {
        self.set_type(MemberType::Integer, 0)
    }

    fn read_short(&mut self, _: &Schema<'_>) -> ReadResult<i16> {
        self.set_type(MemberType::Integer, 0)
    }

    fn read_integer(&mut self, _: &Schema<'_>) -> ReadResult<i32> {
        self.set_type(MemberType::Integer, 0)
    }

    fn read_long(&mut self, _: &Schema<'_>) -> ReadResult<i64> {
        self.set_type(MemberType::Long, 0)
    }

    fn read_float(&mut self, _: &Schema<'_>) -> ReadResult<f32> {
        self.set_type(MemberType::Double, 0.0)
    }

    fn read_double(&mut self, _: &Schema<'_>) -> ReadResult<f64> {
        self.set_type(MemberType::Double, 0.0)
    }

    fn read_document(&mut self, _: &Schema<'_>) -> ReadResult<Document> {
        self.set_type(MemberType::Document, Document::Null)
    }

    fn read_big_integer(&mut self, _: &Schema<'_>) -> ReadResult<BigInteger> {
        self.reject_type()
    }

    fn read_big_decimal(&mut self, _: &Schema<'_>) -> ReadResult<BigDecimal> {
        self.reject_type()
    }

    fn read_blob(&mut self, _: &Schema<'_>) -> ReadResult<Blob> {
        self.reject_type()
    }

    fn read_timestamp(&mut self, _: &Schema<'_>) -> ReadResult<DateTime> {
        self.reject_type()
    }

    fn is_null(&self) -> bool {
        false
    }

    fn container_size(&self) -> Option<usize> {
        None
    }
}
