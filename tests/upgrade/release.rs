//! The programs of the last release, and a folder in which either release can be installed.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

const LAST_RELEASE: &str = "81721b6";
const PROGRAMS: [&str; 2] = ["federation", "member-agent"];

/// The folder with the last release's programs, which are built from Git's history the first time.
pub fn last_release() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("upgrade-{LAST_RELEASE}"));
    let [archive, source, target] = ["source.tar", "source", "target"].map(|name| folder.join(name));
    let programs = target.join("debug");
    if !PROGRAMS.iter().all(|program| programs.join(program).exists()) {
        fs::create_dir_all(&source).unwrap();
        let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        run(Command::new("git").args(["archive", LAST_RELEASE, "--output"]).arg(&archive).current_dir(repository));
        run(Command::new("tar").arg("-xf").arg(&archive).current_dir(&source));
        let build = ["build", "--locked", "--workspace", "--bins", "--target-dir"];
        run(Command::new(env!("CARGO")).args(build).arg(&target).current_dir(&source));
    }
    programs
}

/// The folder with the programs under test.
pub fn this_release() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_federation")).parent().unwrap().into()
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?} failed");
}

/// Links to the programs that the harness starts. A running process keeps the release that it was started from.
pub struct Installed(TempDir);

impl Installed {
    pub fn from(release: &Path) -> Self {
        let installed = Self(TempDir::new().unwrap());
        for program in PROGRAMS {
            symlink(release.join(program), installed.path(program)).unwrap();
        }
        installed
    }

    pub fn path(&self, program: &str) -> PathBuf {
        self.0.path().join(program)
    }

    pub fn upgrade(&self, program: &str) {
        fs::remove_file(self.path(program)).unwrap();
        symlink(this_release().join(program), self.path(program)).unwrap();
    }
}
