//! Takes a control plane back in time.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{ControlPlane, Error, flags};

impl ControlPlane {
    /// Copies etcd's data, as it is at one moment, into the new folder `to`.
    pub fn save_snapshot(&self, to: &Path) -> Result<(), Error> {
        self.etcd().freeze();
        let copied = copy_folder(&self.etcd_data(), to);
        self.etcd().thaw();
        copied.map_err(Error::io("copy etcd's data to", to))
    }

    /// Restarts all three programs on the data of a snapshot. Resource versions go back with it.
    pub async fn restore_snapshot(&self, from: &Path) -> Result<(), Error> {
        self.stop();
        let data = self.etcd_data();
        fs::remove_dir_all(&data).and_then(|()| copy_folder(from, &data)).map_err(Error::io("restore", &data))?;
        self.start_etcd().await?;
        self.start_api_server().await?;
        self.start_controller_manager()
    }

    fn etcd_data(&self) -> PathBuf {
        self.kubeconfig_path().with_file_name(flags::ETCD_DATA)
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &copy)?
        } else {
            fs::copy(entry.path(), copy).map(drop)?
        }
    }
    Ok(())
}
