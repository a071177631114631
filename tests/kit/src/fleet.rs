//! The control planes that all tests in a process share.

use std::path::PathBuf;

use federation_sandbox::{ControlPlane, Error, Programs};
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
        let fleet = STARTED[index].get_or_init(Self::start).await.as_ref().unwrap_or_else(|cause| panic!("{cause}"));
        for plane in &fleet.planes {
            revive(plane).await.unwrap_or_else(|cause| panic!("{cause}"));
        }
        (fleet, Turn::Shared { _guard: turn })
    }

    /// Starts a fleet for one test.
    pub async fn start_own() -> (&'static Self, Turn) {
        let fleet = Box::leak(Box::new(Self::start().await.unwrap_or_else(|cause| panic!("{cause}"))));
        (fleet, Turn::Only(fleet))
    }

    async fn start() -> Result<Self, Error> {
        let programs = Programs::locate()?;
        let start = |name| ControlPlane::start(&programs, name, None);
        let planes = tokio::try_join!(start("host"), start("a"), start("b"), start("c"))?.into();
        Ok(Self { programs, planes })
    }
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
