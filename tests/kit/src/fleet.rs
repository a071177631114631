//! The control planes that all tests in a process share.

use std::path::PathBuf;

use federation_sandbox::{ControlPlane, Error, Programs, Version};
use futures::future::select_all;
use tokio::sync::{Mutex, MutexGuard, OnceCell};

pub(crate) struct Fleet {
    pub programs: Programs,
    /// The host, then members a, b and c.
    pub planes: [ControlPlane; 4],
}

/// Tests spend half their time waiting, so it takes four at once to keep two cores busy. A fleet starts only when it is
/// needed.
const FLEETS: usize = 4;

/// The sole right to use one fleet.
pub(crate) enum Turn {
    Shared {
        _guard: MutexGuard<'static, ()>,
    },
    /// The fleet ends with the turn.
    Only(&'static Fleet),
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Self::Only(fleet) = self {
            fleet.planes.iter().for_each(ControlPlane::stop);
        }
    }
}

impl Fleet {
    /// Waits for a fleet that no other test uses, and returns it with every program running.
    pub async fn take() -> (&'static Self, Turn) {
        static TURNS: [Mutex<()>; FLEETS] = [const { Mutex::const_new(()) }; FLEETS];
        // A failure is kept too, so that every test does not wait for it afresh.
        static STARTED: [OnceCell<Result<Fleet, Error>>; FLEETS] = [const { OnceCell::const_new() }; FLEETS];
        let (turn, index, others) = select_all(TURNS.iter().map(|turn| Box::pin(turn.lock()))).await;
        drop(others);
        let fleet =
            STARTED[index].get_or_init(|| Self::start(None)).await.as_ref().unwrap_or_else(|cause| panic!("{cause}"));
        for plane in &fleet.planes {
            revive(plane).await.unwrap_or_else(|cause| panic!("{cause}"));
        }
        (fleet, Turn::Shared { _guard: turn })
    }

    /// Starts a fleet for one test.
    pub async fn start_own(versions: Option<Vec<Version>>) -> (&'static Self, Turn) {
        let fleet = Box::leak(Box::new(Self::start(versions).await.unwrap_or_else(|cause| panic!("{cause}"))));
        (fleet, Turn::Only(fleet))
    }

    async fn start(versions: Option<Vec<Version>>) -> Result<Self, Error> {
        let [host, a, b, c] = programs_of(&versions.map_or_else(Version::chosen, Ok)?)?;
        let start = |programs, name| ControlPlane::start(programs, name, None);
        let planes = tokio::try_join!(start(&host, "host"), start(&a, "a"), start(&b, "b"), start(&c, "c"))?.into();
        Ok(Self { programs: host, planes })
    }
}

/// The programs of the host and of each member. The last version also stands for the members after it.
fn programs_of(versions: &[Version]) -> Result<[Programs; 4], Error> {
    assert!(versions.len() <= 4, "a fleet has a host and three members, so give at most four versions of Kubernetes");
    let of = |index| versions.get(index).or(versions.last()).map_or_else(Programs::locate, Programs::of_version);
    Ok([of(0)?, of(1)?, of(2)?, of(3)?])
}

/// The real kubectl, for tests that need no cluster.
pub fn kubectl_program() -> PathBuf {
    Programs::locate().unwrap_or_else(|cause| panic!("{cause}")).kubectl
}

/// Undoes the faults that an earlier test left in place.
async fn revive(plane: &ControlPlane) -> Result<(), Error> {
    for component in [plane.etcd(), plane.api_server(), plane.controller_manager()] {
        component.thaw();
    }
    plane.start_etcd().await?;
    if plane.api_server().pid().is_none() {
        plane.start_api_server().await?;
    }
    plane.start_controller_manager()?;
    plane.check_running()
}
