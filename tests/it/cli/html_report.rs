//! The HTML report of `--report`.

use std::process::Command;

use super::shell::{Shell, build_service_manifest, create_shell};

fn create_shell_with_report() -> Shell {
    let shell = create_shell(&[build_service_manifest(
        "web",
        "scheduler: direct, replicas: 1500, minReadySeconds: 0",
    )]);
    shell.run_successfully("apply m --report out/report.html");
    shell
}

#[test]
fn names_bottleneck_and_loads_no_external_resource() {
    let html = create_shell_with_report().read_file("out/report.html");
    assert!(html.contains(
        "The longest stage is <strong>waiting for the fargate.launch rate limit</strong>"
    ));
    for external_reference in ["<script", "src=", "href=", "url(", "@import"] {
        assert!(!html.contains(external_reference), "{external_reference}");
    }
}

#[test]
fn shows_failure_with_markup_escaped() {
    let shell = create_shell(&[build_service_manifest("web", "scheduler: direct")]);
    shell.run_successfully("apply m --sandbox=<b>");
    shell
        .run_command("apply m --sandbox=<b> --image app=shop/web:crash --report report.html")
        .assert_exit_code(3);
    let html = shell.read_file("report.html");
    assert!(html.contains("web rolled back: "));
    assert!(html.contains("&lt;b&gt;") && !html.contains("<b>"));
}

#[test]
fn escapes_control_characters_in_page() {
    let shell = create_shell(&[build_service_manifest("web", "scheduler: direct")]);
    let sandbox = "'--sandbox=a\x1b[2J\u{202e}\x07b'";
    shell.run_successfully(&format!("apply m {sandbox}"));
    shell
        .run_command(&format!("apply m {sandbox} --image app=shop/web:crash --report report.html"))
        .assert_exit_code(3);
    let html = shell.read_file("report.html");
    assert!(html.contains(r"a\u{1b}[2J\u{202e}\u{7}b"));
    assert!(
        !html.contains(|character: char| (character.is_control() && character != '\n')
            || character == '\u{202e}')
    );
}

#[test]
fn rejects_unwritable_path_before_any_change() {
    let shell = create_shell(&[build_service_manifest("web", "scheduler: direct")]);
    shell.run_command("apply m --report m/services.yaml").assert_exit_code(2);
    shell.run_command("apply m --report m/services.yaml/report.html").assert_exit_code(2);
    assert_eq!(
        shell.run_successfully("status -o json").parse_json()["services"],
        serde_json::json!([])
    );
}

#[test]
#[ignore = "needs chromium"]
fn renders_in_chromium_in_light_and_dark_mode() {
    let shell = create_shell_with_report();
    let run_chromium = |flags: &[&str]| {
        let output = Command::new("chromium")
            .args([
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--disable-background-networking",
            ])
            .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr"])
            .arg(format!("--user-data-dir={}", shell.get_path("profile").display()))
            .args(flags)
            .arg(format!("file://{}", shell.get_path("out/report.html").display()))
            .current_dir(shell.get_path(""))
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        // Chromium logs a malformed SVG path or a blocked resource load as a `CONSOLE` line.
        assert!(output.status.success() && !log.contains("CONSOLE"), "{log}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    assert!(run_chromium(&["--dump-dom"]).contains(r#"<path class="ready""#));
    let [light_screenshot, dark_screenshot] = [1, 0].map(|scheme| {
        run_chromium(&[
            "--screenshot=page.png",
            &format!("--blink-settings=preferredColorScheme={scheme}"),
        ]);
        std::fs::read(shell.get_path("page.png")).unwrap()
    });
    assert_ne!(light_screenshot, dark_screenshot);
}
