//! Installs from the Kubernetes and etcd projects' own releases, checking the checksums that they publish.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use ring::digest::{Context, SHA256};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::progress::Progress;
use super::{ETCD, ETCD_VERSION, KUBERNETES_PROGRAMS, Version, tool};
use crate::{Error, Tether};

const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// Where releases are published, and the platform to get them for.
pub(super) struct Releases {
    pub kubernetes_url: String,
    pub etcd_url: String,
    pub platform: (&'static str, &'static str),
    pub proxy: Option<ureq::Proxy>,
}

impl Releases {
    pub fn official() -> Self {
        Self {
            kubernetes_url: "https://dl.k8s.io/release".into(),
            etcd_url: "https://github.com/etcd-io/etcd/releases/download".into(),
            platform: (OS, ARCH),
            proxy: ureq::Proxy::try_from_env(),
        }
    }

    /// Puts the programs into `bin`.
    pub fn fetch(&self, version: &Version, tether: &Tether, bin: &Path) -> Result<(), Error> {
        let arch = match self.platform {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            (os, arch) => return Err(Error::UnsupportedPlatform { os, arch }),
        };
        let agent = self.agent();
        for program in KUBERNETES_PROGRAMS {
            let url = format!("{}/v{version}/bin/linux/{arch}/{program}", self.kubernetes_url);
            let expected = published_checksum(&agent, &format!("{url}.sha256"), program)?;
            let path = bin.join(program);
            download(&agent, &url, expected, &path)?;
            fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).map_err(Error::io("write", &path))?;
        }

        let release = format!("{}/v{ETCD_VERSION}", self.etcd_url);
        let folder = format!("etcd-v{ETCD_VERSION}-linux-{arch}");
        let archive_name = format!("{folder}.tar.gz");
        let archive = tether.scratch().join(&archive_name);
        let expected = published_checksum(&agent, &format!("{release}/SHA256SUMS"), &archive_name)?;
        download(&agent, &format!("{release}/{archive_name}"), expected, &archive)?;
        let mut unpack = Command::new("tar");
        unpack.arg("-xzf").arg(archive).arg("-C").arg(bin).args(["--no-same-owner", "--strip-components=1"]);
        tool::run("unpacking etcd", unpack.arg(format!("{folder}/{ETCD}")), tether)
    }

    #[allow(deprecated, reason = "kube uses ring, and a second provider would make the default ambiguous")]
    fn agent(&self) -> Agent {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(self.proxy.clone())
            .timeout_resolve(Some(SILENCE_LIMIT))
            .timeout_connect(Some(SILENCE_LIMIT))
            .timeout_per_read(Some(SILENCE_LIMIT));
        config.build().new_agent()
    }
}

fn failed(url: &str, cause: impl ToString) -> Error {
    Error::Download { url: url.to_owned(), cause: cause.to_string() }
}

/// Reads either a bare digest or the lines that `sha256sum` prints.
fn published_checksum(agent: &Agent, url: &str, file: &str) -> Result<String, Error> {
    let text = agent.get(url).call().and_then(|mut response| response.body_mut().read_to_string());
    let text = text.map_err(|cause| failed(url, cause))?;
    let digest = text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next().filter(|word| word.len() == 2 * SHA256.output_len())?;
        words.next().is_none_or(|name| name.trim_start_matches('*') == file).then_some(digest)
    });
    digest.map(str::to_ascii_lowercase).ok_or_else(|| failed(url, format!("it holds no checksum for {file}")))
}

fn download(agent: &Agent, url: &str, expected: String, path: &Path) -> Result<(), Error> {
    let body = agent.get(url).call().map_err(|cause| failed(url, cause))?.into_body();
    let of_total = body.content_length().map(|total| format!(" of {}", total >> 20)).unwrap_or_default();
    let mut reader = body.into_reader();
    let mut file = File::create(path).map_err(Error::io("create", path))?;
    let mut progress = Progress::new(url.rsplit('/').next().unwrap_or(url));
    let (mut digest, mut buffer, mut received) = (Context::new(&SHA256), vec![0; 1 << 16], 0);
    loop {
        progress.update(format!("{}{of_total} MiB", received >> 20));
        let length = reader.read(&mut buffer).map_err(|cause| failed(url, cause))?;
        if length == 0 {
            break;
        }
        digest.update(&buffer[..length]);
        file.write_all(&buffer[..length]).map_err(Error::io("write", path))?;
        received += length;
    }
    let actual = hex(digest.finish().as_ref());
    if actual == expected { Ok(()) } else { Err(Error::Checksum { url: url.to_owned(), expected, actual }) }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
