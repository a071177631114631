//! Nothing outlives its parent. The parent is this test program, run again as [`parent`].

use std::fs;
use std::io::{BufRead, BufReader, stdin};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use federation_sandbox::{ControlPlane, Programs, Tether};
use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::wait_until;

const ROLE: &str = "FEDERATION_TEST_PARENT_OF";

/// Starts children, prints their ids, and lives until its input ends.
#[tokio::test]
#[ignore = "run by the other tests of this module"]
async fn parent() {
    let announce = |pids: &[u32]| {
        println!("\nchildren: {}", serde_json::json!(pids));
        stdin().lines().for_each(drop);
    };
    match std::env::var(ROLE).as_deref() {
        Ok("control plane") => {
            let plane = ControlPlane::start(&Programs::locate().unwrap(), "orphan", None).await.unwrap();
            announce(&[plane.etcd(), plane.api_server(), plane.controller_manager()].map(|part| part.pid().unwrap()));
        }
        Ok("sleeper") => {
            let tether = Tether::new().unwrap();
            announce(&[sleeper(&tether).id()]);
        }
        Ok("installer") => drop(Programs::locate()),
        _ => {}
    }
}

fn sleeper(tether: &Tether) -> Child {
    // Deaf to the hang-up that the kernel sends to an orphaned group with a stopped member.
    tether.bind(Command::new("sh").args(["-c", "trap '' HUP; exec sleep 600"])).spawn().unwrap()
}

fn parent_command(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "lifetime::parent", "--ignored", "--nocapture"]).env(ROLE, role);
    command
}

struct Family {
    parent: Child,
    children: Vec<Pid>,
    temporary: TempDir,
}

impl Family {
    fn start(role: &str) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let mut command = parent_command(role);
        command.env("TMPDIR", temporary.path());
        let mut parent = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(parent.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let pids = lines.find_map(|line| serde_json::from_str::<Vec<i32>>(line.strip_prefix("children: ")?).ok());
        let children: Vec<_> = pids.unwrap().into_iter().map(|pid| Pid::from_raw(pid).unwrap()).collect();
        assert!(children.iter().all(|&child| is_alive(child)) && !is_empty(temporary.path()));
        Self { parent, children, temporary }
    }

    fn parent(&self) -> Pid {
        Pid::from_child(&self.parent)
    }

    fn assert_nothing_is_left(mut self) {
        wait_until("the children are gone", || !self.children.iter().any(|&child| is_alive(child)));
        wait_until("the data is gone", || is_empty(self.temporary.path()));
        self.parent.wait().unwrap();
    }
}

/// A zombie counts as dead: in a container nobody may be there to reap it.
fn is_alive(pid: Pid) -> bool {
    match fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) => rustix::process::test_kill_process(pid).is_ok(),
    }
}

fn is_empty(dir: &Path) -> bool {
    dir.read_dir().unwrap().next().is_none()
}

#[test]
fn a_control_plane_with_a_frozen_server_ends_with_its_killed_parent() {
    let family = Family::start("control plane");
    kill_process(family.children[1], Signal::STOP).unwrap();

    kill_process(family.parent(), Signal::KILL).unwrap();

    family.assert_nothing_is_left();
}

#[test]
fn children_end_when_the_parents_whole_group_is_killed() {
    let family = Family::start("sleeper");

    kill_process_group(family.parent(), Signal::KILL).unwrap();

    family.assert_nothing_is_left();
}

#[test]
fn children_end_even_if_their_whole_group_is_frozen() {
    let family = Family::start("sleeper");
    kill_process_group(getpgid(Some(family.children[0])).unwrap(), Signal::STOP).unwrap();

    kill_process(family.parent(), Signal::KILL).unwrap();

    family.assert_nothing_is_left();
}

#[test]
fn children_are_outside_the_group_that_ctrl_c_reaches_and_end_on_drop() {
    let tether = Tether::new().unwrap();
    let (mut child, scratch) = (sleeper(&tether), tether.scratch().to_owned());
    assert_ne!(getpgid(Some(Pid::from_child(&child))).unwrap(), getpgid(None).unwrap());

    drop(tether);

    assert!(!scratch.exists());
    wait_until("the child is gone", || child.try_wait().unwrap().is_some());
}

#[test]
fn a_killed_installation_leaves_no_process_and_no_files() {
    let (tools, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (conda, pid_file) = (tools.path().join("micromamba"), tools.path().join("micromamba.pid"));
    fs::write(&conda, "#!/bin/sh\necho $$ > \"$0.pid\"; exec /bin/sleep 600\n").unwrap();
    fs::set_permissions(&conda, PermissionsExt::from_mode(0o755)).unwrap();
    symlink("/bin/rm", tools.path().join("rm")).unwrap();
    // Should the stand-in fail, the downloads that follow end here.
    let dead_end = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = parent_command("installer");
    command.env_clear().env(ROLE, "installer").env("PATH", tools.path()).env("XDG_CACHE_HOME", cache.path());
    command.env("ALL_PROXY", format!("http://{}", dead_end.local_addr().unwrap()));
    let mut parent = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let conda_pid = || Pid::from_raw(fs::read_to_string(&pid_file).ok()?.trim().parse().ok()?);
    wait_until("the installation is under way", || conda_pid().is_some());
    let staging = cache.path().join("federation/staging");
    assert!(!is_empty(&staging));

    parent.kill().unwrap();
    parent.wait().unwrap();

    wait_until("the installer is gone", || !is_alive(conda_pid().unwrap()));
    wait_until("its files are gone", || is_empty(&staging));
}
