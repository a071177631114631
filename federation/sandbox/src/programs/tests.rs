//! Installs from a release server on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::{fs, thread};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tempfile::{TempDir, tempdir};

use super::cache::Sources;
use super::download::{Releases, hex};
use super::*;

/// Serves files by the last segment of their path. Each stand-in program holds its own name.
struct ReleaseServer {
    url: String,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl ReleaseServer {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, files: Arc::new(Mutex::new(release())), requests: Arc::default() };
        let (files, requests) = (server.files.clone(), server.requests.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                requests.lock().push(path.to_owned());
                let file = files.lock().get(path.rsplit('/').next().unwrap()).cloned();
                let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
                let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
                stream.write_all(&[head.as_bytes(), &body].concat()).unwrap();
            }
        });
        server
    }

    fn sources(&self) -> Sources {
        let (kubernetes_url, etcd_url) = (format!("{}/kubernetes", self.url), format!("{}/etcd", self.url));
        let releases = Releases { kubernetes_url, etcd_url, platform: ("linux", "x86_64"), proxy: None };
        Sources { conda: None, releases }
    }
}

fn provide(cache: &Path, sources: &Sources) -> Result<Programs, Error> {
    cache::provide(cache, &Version::default(), sources)
}

fn etcd_archive_name() -> String {
    format!("etcd-v{ETCD_VERSION}-linux-amd64.tar.gz")
}

fn release() -> HashMap<String, Vec<u8>> {
    let checksum = |bytes: &[u8]| hex(digest(&SHA256, bytes).as_ref());
    let mut files = HashMap::new();
    for program in KUBERNETES_PROGRAMS {
        files.insert(format!("{program}.sha256"), checksum(program.as_bytes()).into());
        files.insert(program.to_owned(), program.into());
    }
    let (dir, name) = (tempdir().unwrap(), etcd_archive_name());
    let pack = "mkdir $0 && printf etcd > $0/etcd && chmod +x $0/etcd && tar -czf - $0";
    let folder = name.trim_end_matches(".tar.gz");
    let archive = Command::new("sh").args(["-c", pack, folder]).current_dir(&dir).output().unwrap().stdout;
    let sums = format!("{}  another.zip\n{}  {name}\n", checksum(b"another"), checksum(&archive));
    files.extend([("SHA256SUMS".to_owned(), sums.into()), (name, archive)]);
    files
}

fn contents(programs: &Programs) -> [String; 4] {
    let Programs { etcd, api_server, controller_manager, kubectl } = programs;
    [etcd, api_server, controller_manager, kubectl].map(|path| fs::read_to_string(path).unwrap())
}

const ALL_PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];

fn assert_nothing_is_left(cache: &TempDir) {
    let names = |dir: &Path| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>();
    assert_eq!(names(cache.path()).len(), 2, "more than the lock and the staging folder: {:?}", names(cache.path()));
    assert_eq!(names(&cache.path().join("staging")), [""; 0]);
}

#[test]
fn concurrent_installations_download_once() {
    let (server, cache) = (ReleaseServer::start(), tempdir().unwrap());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(contents(&provide(cache.path(), &server.sources()).unwrap()), ALL_PROGRAMS));
        }
    });
    let requests = server.requests.lock();
    assert_eq!(requests.len(), 8, "{requests:?}");
    assert!(requests.contains(&format!("/kubernetes/v{KUBERNETES_VERSION}/bin/linux/amd64/kubectl")));
    assert!(requests.contains(&format!("/etcd/v{ETCD_VERSION}/{}", etcd_archive_name())));
}

#[test]
fn each_version_is_downloaded_into_a_folder_of_its_own() {
    let (server, cache) = (ReleaseServer::start(), tempdir().unwrap());
    let newest = provide(cache.path(), &server.sources()).unwrap();
    let oldest = cache::provide(cache.path(), &"1.30".parse().unwrap(), &server.sources()).unwrap();

    assert_ne!(oldest.api_server, newest.api_server);
    assert_eq!([&oldest, &newest].map(contents), [ALL_PROGRAMS; 2]);
    assert!(server.requests.lock().contains(&"/kubernetes/v1.30.3/bin/linux/amd64/kube-apiserver".into()));
}

#[test]
fn a_wrong_checksum_installs_nothing_and_a_later_run_succeeds() {
    for file in ["kubectl".to_owned(), etcd_archive_name()] {
        let (server, cache) = (ReleaseServer::start(), tempdir().unwrap());
        let intact = server.files.lock().insert(file.clone(), b"damaged".into()).unwrap();

        let message = provide(cache.path(), &server.sources()).unwrap_err().to_string();
        assert!(message.contains(&format!("{file} has SHA-256")), "{message}");
        assert_nothing_is_left(&cache);

        server.files.lock().insert(file, intact);
        assert_eq!(contents(&provide(cache.path(), &server.sources()).unwrap()), ALL_PROGRAMS);
    }
}

#[test]
fn a_file_without_a_published_checksum_is_refused() {
    let (server, cache) = (ReleaseServer::start(), tempdir().unwrap());
    server.files.lock().insert("kubectl.sha256".into(), b"<html>Sign in</html>".into());

    let message = provide(cache.path(), &server.sources()).unwrap_err().to_string();

    assert!(message.contains("no checksum for kubectl") && message.contains("FEDERATION_K8S_BIN"), "{message}");
    assert_nothing_is_left(&cache);
}

#[test]
fn a_damaged_installation_is_replaced() {
    let (server, cache) = (ReleaseServer::start(), tempdir().unwrap());
    fs::remove_file(provide(cache.path(), &server.sources()).unwrap().etcd).unwrap();

    assert_eq!(contents(&provide(cache.path(), &server.sources()).unwrap()), ALL_PROGRAMS);
}

#[test]
fn downloads_stand_in_for_a_failing_conda_and_both_failures_are_reported() {
    let (server, cache) = (ReleaseServer::start(), tempdir().unwrap());
    let sources = Sources { conda: on_path("false"), ..server.sources() };
    let kubectl = server.files.lock().remove("kubectl").unwrap();

    let message = provide(cache.path(), &sources).unwrap_err().to_string();
    assert!(message.contains("false failed") && message.contains("404"), "{message}");

    server.files.lock().insert("kubectl".into(), kubectl);
    assert_eq!(contents(&provide(cache.path(), &sources).unwrap()), ALL_PROGRAMS);
}

#[test]
fn on_macos_no_installation_is_tried() {
    let (server, cache) = (ReleaseServer::start(), tempdir().unwrap());
    let mut sources = Sources { conda: on_path("false"), ..server.sources() };
    sources.releases.platform = ("macos", "aarch64");

    assert!(matches!(provide(cache.path(), &sources), Err(Error::NotLinux)));
    assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
}
