//! SeaweedFS's S3 gateway with the bucket `ledgers`, from the program `WEED`.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::TempDir;

use super::{output_of, reserved_port};

/// These keep it on loopback, and turn off its telemetry.
const FLAGS: &str = "server -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
    -s3.port.iceberg=0 -dir=. -s3.config=s3.json -filer.localSocket=filer.sock -s3.localSocket=s3.sock \
    -master.volumeSizeLimitMB=128 -volume.max=64";
const PATIENCE: Duration = Duration::from_secs(90);

/// It is killed when this is dropped.
pub struct Seaweed {
    process: Child,
    pub port: u16,
    _folder: TempDir,
}

impl Seaweed {
    pub fn start() -> Self {
        let folder = tempfile::Builder::new().prefix("seaweed-").tempdir().unwrap();
        let credentials = json!([{ "accessKey": "id", "secretKey": "secret" }]);
        let identity = json!({ "name": "tester", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"] });
        std::fs::write(folder.path().join("s3.json"), json!({ "identities": [identity] }).to_string())
            .unwrap();

        let mut weed = Command::new(std::env::var_os("WEED").expect("WEED is the path of weed"));
        weed.args(FLAGS.split_whitespace())
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let [port, _, _, filer_port] = ["s3", "master", "volume", "filer"].map(|part| {
            let port = reserved_port();
            weed.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={}", reserved_port())]);
            port
        });
        let seaweed = Self { process: weed.spawn().unwrap(), port, _folder: folder };

        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(started.elapsed() < PATIENCE, "SeaweedFS does not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        let bucket = format!("http://127.0.0.1:{filer_port}/buckets/ledgers/");
        output_of(Command::new("curl").args(["--fail", "--silent", "-X", "POST", &bucket]));
        seaweed
    }

    /// The variables with which gpuledger reaches it at `port`: its own, or that of a proxy.
    pub fn variables(port: u16) -> [(&'static str, String); 3] {
        [
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")),
            ("AWS_ACCESS_KEY_ID", "id".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "secret".to_owned()),
        ]
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
