//! The four control planes that all tests in a process share.

use std::path::PathBuf;

use federation_sandbox::{ControlPlane, Error, Programs};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

pub(crate) struct Fleet {
    pub programs: Programs,
    /// The host, then members a, b and c.
    pub planes: [ControlPlane; 4],
}

/// The sole right to use the fleet.
pub(crate) type Turn = MutexGuard<'static, ()>;

impl Fleet {
    /// Waits until no other test uses the fleet, and returns it with every program running.
    pub async fn take() -> (&'static Self, Turn) {
        static TURN: Mutex<()> = Mutex::const_new(());
        // A failure is kept too, so that every test does not wait for it afresh.
        static FLEET: OnceCell<Result<Fleet, Error>> = OnceCell::const_new();
        let turn = TURN.lock().await;
        let fleet = FLEET.get_or_init(Self::start).await.as_ref().unwrap_or_else(|cause| panic!("{cause}"));
        for plane in &fleet.planes {
            revive(plane).await.unwrap_or_else(|cause| panic!("{cause}"));
        }
        (fleet, turn)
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
    if plane.api_server().pid().is_none() {
        plane.start_api_server().await?;
    }
    plane.start_controller_manager()?;
    plane.check_running()
}
