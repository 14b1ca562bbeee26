//! Runs moto, an AWS mock server, on a loopback port, with an empty account for each test.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use ecs_roll::aws::AwsClient;
use tempfile::NamedTempFile;

pub const ACCOUNT: &str = "123456789012";
pub const REGION: &str = "us-east-1";

const VERSION: &str = "5.2.7";

/// Port 0 lets the OS choose the port. The server exits when stdin closes, so a killed test leaves
/// no process. Transitions are manual because moto otherwise advances a task towards STOPPED on
/// each DescribeTasks call.
const SERVER_SCRIPT: &str = "\
import sys
from moto.moto_api import state_manager
from moto.server import ThreadedMotoServer
state_manager.set_transition('ecs::task', {'progression': 'manual', 'times': sys.maxsize})
server = ThreadedMotoServer('127.0.0.1', 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
server.stop()";

pub struct Moto {
    server: Child,
    endpoint: String,
}

impl Moto {
    /// Installs moto on first use. Panics, with the reason, if it cannot be installed or started.
    pub fn start() -> Moto {
        let log = NamedTempFile::new().unwrap();
        let mut server = Command::new(ensure_moto_installed())
            .args(["-c", SERVER_SCRIPT])
            .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap())
            .spawn()
            .expect("moto's Python should start");
        let mut port = String::new();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut port).unwrap();
        let moto = Moto { server, endpoint: format!("http://127.0.0.1:{}", port.trim()) };
        assert!(!port.is_empty(), "moto did not start:\n{}", fs::read_to_string(&log).unwrap());
        moto
    }

    pub fn get_endpoint(&self) -> &str {
        &self.endpoint
    }

    /// Creates an in-process AWS adapter for this server.
    pub fn create_client(&self) -> AwsClient {
        AwsClient::from_local_endpoint(self.get_endpoint(), REGION)
    }

    /// Builds a command that runs the `ecs-roll` binary against this server.
    pub fn build_command(&self) -> Command {
        build_command_for_endpoint(self.get_endpoint())
    }

    /// Builds the configuration for SDK clients that create test resources.
    pub fn build_sdk_config(&self) -> SdkConfig {
        let credentials = Credentials::new("test", "test", None, None, "tests");
        SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(REGION))
            .endpoint_url(self.get_endpoint())
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .build()
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Builds a command that runs the `ecs-roll` binary against `endpoint`, with dummy credentials and
/// no environment variable that could select real AWS.
pub fn build_command_for_endpoint(endpoint: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ecs-roll"));
    command.env_clear().stdin(Stdio::null()).envs([
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command
}

/// Installs moto in a virtual environment if needed, and returns its Python. Uses a file lock,
/// because tests may run as threads or as processes.
fn ensure_moto_installed() -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let venv = root.join(format!("moto-{VERSION}"));
    let (python, marker_path) = (venv.join("bin/python"), venv.join("installed"));
    fs::create_dir_all(root).unwrap();
    let lock = File::create(root.join("moto.lock")).unwrap();
    lock.lock().unwrap();
    if !(marker_path.exists() && python.exists()) {
        run_install_command(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv));
        let requirement = format!("moto[server]=={VERSION}");
        run_install_command(Command::new(&python).args([
            "-m",
            "pip",
            "install",
            "--quiet",
            &requirement,
        ]));
        File::create(marker_path).unwrap();
    }
    python
}

fn run_install_command(command: &mut Command) {
    let error_output = match command.output() {
        Ok(output) if output.status.success() => return,
        Ok(output) => {
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
        }
        Err(error) => error.to_string(),
    };
    panic!(
        "cannot install moto, which needs python3 with its venv module, and PyPI\n\
         {command:?} failed: {error_output}"
    );
}
