//! Seeded property tests. `PROPTEST_CASES` sets the number of cases, and `PROPTEST_RNG_SEED` the
//! seed.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::ecs_schema::build_ecs_service;

const FRAGMENTS: &[&str] = &[
    "${{",
    "}}",
    "$",
    " ",
    "env.A",
    "values.a",
    ".",
    "[",
    "]",
    "{",
    "}",
    ",",
    ": ",
    "- ",
    "? ",
    "\n",
    "\n  ",
    "\r",
    "\t",
    "---\n",
    "&a ",
    "*a",
    "<<: ",
    "!!str ",
    "!",
    "#",
    "|",
    ">",
    "'",
    "\"",
    "\\",
    "\\ud83d",
    "null",
    "~",
    "on",
    "0",
    "-1",
    "1.10",
    "99999999999999999999",
    "%",
    "é",
    "😀",
    "\u{1b}",
    "\u{7f}",
    "\u{85}",
    "\u{2028}",
    "\u{feff}",
    "\0",
];

pub fn build_proptest_config() -> ProptestConfig {
    let default_config = ProptestConfig::default();
    let rng_seed = if default_config.rng_seed == RngSeed::Random {
        RngSeed::Fixed(1)
    } else {
        default_config.rng_seed
    };
    ProptestConfig { rng_seed, failure_persistence: None, ..default_config }
}

fn generate_syntax_string(max_fragment_count: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(FRAGMENTS), 0..max_fragment_count)
        .prop_map(|fragments| fragments.concat())
}

/// Generates `text` with one to three ranges replaced by entries of `FRAGMENTS`.
fn generate_corruption(text: String) -> impl Strategy<Value = String> {
    prop::collection::vec((any::<Index>(), 0..12usize, generate_syntax_string(3)), 1..4).prop_map(
        move |edits| {
            let mut chars: Vec<char> = text.chars().collect();
            for (index, length, replacement) in edits {
                let start_index = index.index(chars.len());
                chars.splice(
                    start_index..chars.len().min(start_index + length),
                    replacement.chars(),
                );
            }
            chars.into_iter().collect()
        },
    )
}

fn read_example(path: &str) -> String {
    fs::read_to_string(get_project_directory().join("examples").join(path)).unwrap()
}

fn is_safe_to_print(text: &str) -> bool {
    !text.contains(|character: char| character.is_control() && character != '\n')
}

/// Asserts that loaded manifests survive a render round trip, or that the errors contain no control
/// characters.
fn assert_round_trip_or_printable_errors(load_result: Result<Manifests, Errors>) {
    match load_result {
        Ok(manifests) => {
            let rendered_yaml = render_yaml(&manifests, true);
            assert!(is_safe_to_print(&rendered_yaml), "{rendered_yaml:?}");
            assert_render_round_trip(manifests);
        }
        Err(errors) => assert!(is_safe_to_print(&errors.to_string()), "{errors:?}"),
    }
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn loads_or_rejects_corrupt_manifest(text in prop_oneof![generate_corruption(read_example("canary.yaml")), generate_corruption(read_example("account.yaml"))]) {
        assert_round_trip_or_printable_errors(parse_manifests(&text));
    }

    #[test]
    fn loads_or_rejects_corrupt_task_definition(text in generate_corruption(read_example("task-definition-file/described.json"))) {
        assert_round_trip_or_printable_errors(TestDirectory::from_files(&[("web.yaml", &build_service_with_definition("web", "web.json", "")), ("web.json", &text)]).load_manifests());
    }

    #[test]
    fn loads_or_rejects_corrupt_values_file(text in generate_corruption(read_example("environments/production/values.yaml"))) {
        let options = build_options(&get_project_directory().join("examples/environments"), &[""], &["production/terraform.json"]);
        let values_paths = options.values_paths.iter().cloned().chain(["-".into()]).collect();
        assert_round_trip_or_printable_errors(load_manifests(&LoadOptions { values_paths, stdin: Some(text.into()), ..options }));
    }

    #[test]
    fn loads_or_rejects_arbitrary_syntax(text in generate_syntax_string(24)) {
        assert_round_trip_or_printable_errors(parse_manifests(&format!("kind: Service\n{text}")));
        assert_round_trip_or_printable_errors(parse_manifests(&build_service_with_container(&format!("command: [{}]", json!(text)))));
    }

    #[test]
    fn round_trips_any_string_through_placeholder_render_and_export(text in generate_syntax_string(12)) {
        let manifest = build_service_with_container("environment: [{name: A, value: '${{ env.A }}'}]");
        let env = Env::Variables([("A".into(), text.clone())].into());
        let result = load_manifests(&LoadOptions { paths: vec!["-".into()], stdin: Some(manifest.into()), env, ..LoadOptions::default() });
        let spec = unwrap_single_spec(result.clone());
        assert_eq!(get_first_container(&spec)["environment"][0]["value"], text);
        assert_round_trip_or_printable_errors(result);
        writing::assert_export_round_trip(&build_ecs_service(json!({"tags": [{"key": "a", "value": text}]})), &spec.task_definition);
    }
}
